# The BPF programs, which profd embeds. They take none of the caller's flags, and need no kernel
# headers beyond libc's: libbpf fits them to the running kernel when it loads them.

BPF_CLANG ?= clang
BPF_CFLAGS = -target bpf $(SYSROOT_FLAG) -D__TARGET_ARCH_$(ARCH) -mcpu=v3 -std=gnu11 -O2 -g -ffreestanding -I. $(LIBRARY_CFLAGS) \
	-idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch) -fdebug-prefix-map=$(CURDIR)=.

BPF_OBJECTS := $(BUILD)/obj/bpf/full.o $(BUILD)/obj/bpf/plain.o

$(BUILD)/obj/bpf/plain.o: BPF_CFLAGS += -DPLAIN
$(BPF_OBJECTS): daemon/engine/bpf/kernel/programs.bpf.c | check-libraries
	@mkdir -p $(@D)
	@command -v $(BPF_CLANG) >/dev/null || \
		{ echo 'The build needs clang. On Debian or Ubuntu: sudo apt-get install clang' >&2; exit 1; }
	$(BPF_CLANG) $(BPF_CFLAGS) $(WARNINGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/daemon/engine/bpf/object.o: $(BPF_OBJECTS)
$(BUILD)/obj/daemon/engine/bpf/object.o: private ALL_CPPFLAGS += \
	-DFULL_OBJECT='"$(BUILD)/obj/bpf/full.o"' -DPLAIN_OBJECT='"$(BUILD)/obj/bpf/plain.o"'
