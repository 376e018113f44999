/* Each source of unwind rows, inside a well-formed file: the first byte chooses which. */
#include "tests/fuzz/module_checks.h"
#include "tests/unit/tiny_elf.h"

static struct module *with_section(const char *name, struct cursor head, struct cursor input)
{
    static const uint8_t code[1024];
    tiny_bytes contents = {0};
    tiny_append(&contents, head.next, head.left);
    tiny_append(&contents, input.next, input.left);
    struct tiny_section sections[] = {{".text", cursor_over(code, sizeof code)},
                                      {name, tiny_cursor(&contents)}};
    bool is_text = strcmp(name, ".text") == 0;
    struct module *module = tiny_module(ET_EXEC, sections + is_text, 2 - is_text);
    ARRAY_FREE(&contents);
    return module;
}

static struct module *build(uint8_t choice, struct cursor input)
{
    /* Two functions, with the table's parts at fixed places. */
    static const uint64_t go_header[] = {0x08010000fffffff1, 2, 1, TINY_TEXT, 0, 72, 72, 72, 72};
    tiny_bytes frame = {0};
    tiny_add_function(&frame, TINY_TEXT, 16, cursor_over(NULL, 0), false);
    struct cursor none = {0};
    struct module *module;
    switch (choice % 8) {
    case 0:
        module = tiny_function(input, choice & 8);
        break;
    case 1:
        module = with_section(".eh_frame", choice & 8 ? tiny_cursor(&frame) : none, input);
        break;
    case 2:
        module = with_section(choice & 8 ? ".debug_frame" : ".zdebug_frame", none, input);
        break;
    case 3:
        module = with_section(".plt", none, input);
        break;
    case 4:
        module = with_section(".gopclntab", cursor_over(go_header, sizeof go_header), input);
        break;
    default: /* musl's start code, after which all is traced */
        module = with_section(".text", BYTES(0x48, 0x31, 0xed, 0x48, 0x89, 0xe7, 0x48, 0x8d, 0x35),
                              input);
    }
    ARRAY_FREE(&frame);
    return module;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t choice = cursor_u8(&input);
    struct module *module = build(choice, input);
    check_table(module_rows(module));
    if (module_is_go(module))
        check_names(module);
    module_destroy(module);
    return 0;
}
