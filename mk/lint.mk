# `make lint`: formatting, clang-tidy, flake8 and the include rules. `make format` reformats.

C_FILES := $(sort $(shell find common daemon cli include itt tests -name '*.[ch]' -o -name '*.cc' 2>/dev/null))
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(call for_arch,$(filter-out %.h %.bpf.c tests/itt/%,$(C_FILES))))

.PHONY: lint lint-format lint-python lint-includes lint-tidy format
lint: packages-lint
	@$(MAKE) $(AFRESH) --keep-going lint-format lint-python lint-page lint-includes lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

format:
	@clang-format -i $(C_FILES)

lint-python:
	flake8 --max-line-length 100 --extend-exclude $(BUILD),node_modules .

lint-includes:
	@$(PYTHON) mk/check_includes.py $(filter-out tests/%,$(C_FILES))

lint-tidy: $(TIDY_STAMPS)

# The libraries come first for the headers that building them generates.
$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES)) \
		| $(BUILD)/libcommon.a $(BUILD)/libdaemon.a
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) $(ALL_CPPFLAGS) -std=$(if $(filter %.cc,$<),gnu++17 -fsized-deallocation,gnu11) \
		-fno-caret-diagnostics
	@touch $@
