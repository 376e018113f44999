# `make bench` runs each tests/bench/bench_NAME.py; BENCH=NAME picks one, and BENCH_SCALE=0.2
# shortens every run. tests/bench/NAME.c becomes $(BUILD)/bench/NAME, linked with the project's
# code, and libNAME.c a library to preload.

BENCH_SCALE ?= 1
BENCH_NAMES := $(basename $(notdir $(wildcard tests/bench/*.c)))
BENCH_PROGRAMS := $(filter-out lib%,$(BENCH_NAMES)) $(addsuffix .so,$(filter lib%,$(BENCH_NAMES)))

.PHONY: bench bench-programs
bench: packages-bench
	@$(MAKE) $(AFRESH) bench-programs
	$(HARNESS) -m bench --scale $(BENCH_SCALE) $(BENCH)

bench-programs: all workloads $(addprefix $(BUILD)/bench/,$(BENCH_PROGRAMS))

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/libdaemon.a $(BUILD)/libcommon.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/bench/%.so: tests/bench/%.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) -shared -fPIC -o $@ $< -Wl,--as-needed,-z,now -lunwind
