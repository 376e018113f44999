# What the formats need besides their C files: pprof's messages, and the parts of the web page.

GENERATED := $(BUILD)/generated
PAGE_FILES := $(wildcard common/format/page/*)
ALL_CPPFLAGS += -isystem $(GENERATED)

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: common/format/%.proto | check-libraries
	@command -v protoc-c >/dev/null || \
		{ echo 'protoc-c is missing: sudo apt-get install protobuf-c-compiler' >&2; exit 1; }
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/libcommon.a: $(BUILD)/obj/$(GENERATED)/pprof.pb-c.o
$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard common/format/pprof_*.c)): $(GENERATED)/pprof.pb-c.h
$(BUILD)/obj/common/format/page_files.o: $(PAGE_FILES)
