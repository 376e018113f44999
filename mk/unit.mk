# Unit tests: each tests/unit/test_*.c is one cmocka program.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(call for_arch,$(wildcard tests/unit/test_*.c)))

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libcli.a $(BUILD)/libdaemon.a $(BUILD)/libcommon.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBRARY_LIBS) -lcmocka -lm

.PHONY: unit
unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done
