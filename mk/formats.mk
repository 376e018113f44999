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

# The npm packages that check the exports, and the types of the page's JavaScript. Debian ships npm
# apart from nodejs, and other builds of nodejs include it.
CONSUMERS := tests/consumers/node_modules

$(CONSUMERS)/.package-lock.json: tests/consumers/package-lock.json
	@command -v npm >/dev/null || mk/install-packages npm
	cd tests/consumers && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

.PHONY: lint-page
e2e-programs: $(CONSUMERS)/.package-lock.json
lint-page: $(CONSUMERS)/.package-lock.json
	$(CONSUMERS)/.bin/tsc --project common/format/page
