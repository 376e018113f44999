/* The web page, in the two parts that go before and after its data. */
    .section .rodata.page, "a"

    .globl page_before_data
page_before_data:
    .incbin "common/format/page/page.html"
    .ascii "<style>\n"
    .incbin "common/format/page/page.css"
    .asciz "</style>\n<script type=\"application/json\" id=\"data\">"

    .globl page_after_data
page_after_data:
    .ascii "</script>\n<script>\n"
    .incbin "common/format/page/model.js"
    .incbin "common/format/page/chronicle.js"
    .incbin "common/format/page/text.js"
    .incbin "common/format/page/flame.js"
    .incbin "common/format/page/strip.js"
    .incbin "common/format/page/track_painter.js"
    .incbin "common/format/page/tracks.js"
    .incbin "common/format/page/table.js"
    .incbin "common/format/page/app.js"
    .asciz "</script>\n"
