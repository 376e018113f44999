# The ways in which a program can be linked to its allocator, for the tests of the heap hooks.

HEAP_LINK_now := -fno-plt -Wl,-z,now,-z,relro
HEAP_LINK_fixed := -fno-pie -no-pie
HEAP_WORKLOADS := $(addprefix $(BUILD)/workloads/,allocators-now allocators-fixed leaky-musl leaky-own)

workloads: $(HEAP_WORKLOADS)

$(BUILD)/workloads/allocators-%: tests/workloads/allocators.cc tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(WORKLOAD_FLAGS) $(HEAP_LINK_$*) -o $@ $<

$(BUILD)/workloads/leaky-own: tests/workloads/leaky.c tests/workloads/workload.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WORKLOAD_FLAGS) -DOWN_MALLOC -o $@ $<

$(BUILD)/workloads/libfront.so: private WORKLOAD_FLAGS += -Wl,-z,noseparate-code
