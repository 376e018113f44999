# The agent: freestanding code that profd embeds and writes into its targets. It takes none of the
# caller's flags. The link fails on an undefined symbol, a variable or a relocation.

AGENT_SOURCES := $(call for_arch,$(wildcard daemon/agent/*.c daemon/agent/*.S) common/unwind/walker.c)
AGENT_OBJECTS := $(patsubst %,$(BUILD)/obj/agent/%.o,$(basename $(AGENT_SOURCES)))
AGENT_CFLAGS_x86_64 := -fcf-protection=none
AGENT_CFLAGS_aarch64 := -mbranch-protection=none -mno-outline-atomics
AGENT_CFLAGS := -I. -D_GNU_SOURCE -U_FORTIFY_SOURCE -std=gnu11 -O2 -ffreestanding -fPIE \
	-fvisibility=hidden -fno-stack-protector -fno-stack-clash-protection $(AGENT_CFLAGS_$(ARCH)) \
	-fasynchronous-unwind-tables -foptimize-sibling-calls -fno-jump-tables \
	-mgeneral-regs-only -Wframe-larger-than=512
OBJCOPY ?= objcopy

$(BUILD)/obj/agent/%.o: %.c mk/agent.mk | check-libraries
	@mkdir -p $(@D)
	$(CC) $(AGENT_CFLAGS) $(WARNINGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/agent/%.o: %.S | check-libraries
	@mkdir -p $(@D)
	$(CC) -I. -Wa,--noexecstack -MMD -MP -c -o $@ $<

$(BUILD)/agent.elf: $(AGENT_OBJECTS) daemon/agent/agent.lds common/abi/agent_layout.h
	$(CC) -I. -E -P -x c -o $(BUILD)/agent.lds daemon/agent/agent.lds
	$(LD) -n -pie --no-dynamic-linker --no-undefined -e 0 -T $(BUILD)/agent.lds -o $@ $(AGENT_OBJECTS)

$(BUILD)/agent.bin: $(BUILD)/agent.elf
	$(OBJCOPY) -O binary -j .text $< $@

$(BUILD)/obj/daemon/engine/signal/image.o: $(BUILD)/agent.bin
$(BUILD)/obj/daemon/engine/signal/image.o: private ALL_CPPFLAGS += -DAGENT_IMAGE='"$(BUILD)/agent.bin"' \
	-DAGENT_FILE='"$(BUILD)/agent.elf"'
