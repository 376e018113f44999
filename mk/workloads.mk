# The programs that tests profile: tests/workloads/NAME.{c,cc,go,rs} becomes
# $(BUILD)/workloads/NAME, and libNAME.c a shared library. They are built as distributions build
# theirs: optimised, without frame pointers, and never with a sanitizer.

WORKLOAD_DIR := $(BUILD)/workloads
WORKLOAD_HEADERS := $(wildcard tests/workloads/*.h)
WORKLOAD_FLAGS := -I. -D_GNU_SOURCE -O2 -g -pthread -fomit-frame-pointer -Wall -Wextra -Werror
WORKLOAD_NAMES := $(basename $(notdir $(wildcard $(addprefix tests/workloads/*.,c cc go rs))))

WORKLOADS += $(filter-out lib%,$(WORKLOAD_NAMES))
WORKLOADS += $(addsuffix .so,$(filter lib%,$(WORKLOAD_NAMES)))
WORKLOADS += shares-static shares-musl

.PHONY: workloads
workloads: $(addprefix $(WORKLOAD_DIR)/,$(WORKLOADS))

$(WORKLOAD_DIR):
	@mkdir -p $@

$(WORKLOAD_DIR)/%: tests/workloads/%.c $(WORKLOAD_HEADERS) | $(WORKLOAD_DIR)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/%-static: tests/workloads/%.c $(WORKLOAD_HEADERS) | $(WORKLOAD_DIR)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) -static -o $@ $<

$(WORKLOAD_DIR)/%-musl: tests/workloads/%.c $(WORKLOAD_HEADERS) | $(WORKLOAD_DIR)
	$(MUSL_CC) -std=gnu11 $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/%.so: tests/workloads/%.c $(WORKLOAD_HEADERS) | $(WORKLOAD_DIR)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) -shared -fPIC -o $@ $<

$(WORKLOAD_DIR)/%: tests/workloads/%.cc $(WORKLOAD_HEADERS) | $(WORKLOAD_DIR)
	$(CXX) -std=gnu++17 $(WORKLOAD_FLAGS) -o $@ $<

$(WORKLOAD_DIR)/%: tests/workloads/%.go | $(WORKLOAD_DIR)
	GOCACHE=$(abspath $(BUILD))/go-cache GOARCH=$(DEBIAN_ARCH) go build -o $@ $<

$(WORKLOAD_DIR)/%: tests/workloads/%.rs | $(WORKLOAD_DIR)
	MAKEFLAGS= $(RUSTC) --edition 2021 -O -D warnings -o $@ $<
