# `make` builds build/profd and build/profctl, and installs nothing. The README lists the rest.

include mk/arch.mk

BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 -Wno-format-nonliteral \
	-Wno-format-truncation -Wno-unknown-warning-option -Wno-missing-field-initializers -Werror

# Every folder that needs a library, a rule or a target of its own says so in mk/.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
include mk/libraries.mk

ALL_CPPFLAGS = -I. -D_GNU_SOURCE -DBUILD_DIR='"$(BUILD)"' $(LIBRARY_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -ffunction-sections -fstack-protector-strong $(WARNINGS) $(CFLAGS) $(SANITIZE)
ALL_LDFLAGS = -pthread -Wl,--as-needed,--gc-sections,-z,relro $(SANITIZE) $(LDFLAGS)

sources = $(call for_arch,$(sort $(shell find $1 \( -name '*.c' -o -name '*.S' \) \
	-not -name '*.bpf.c' -not -path 'daemon/agent/*')))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $1))

COMMON_OBJECTS := $(call objects,$(call sources,common))
DAEMON_OBJECTS := $(call objects,$(filter-out daemon/main.c,$(call sources,daemon)))
CLI_OBJECTS := $(call objects,$(filter-out cli/main.c,$(call sources,cli)))

.PHONY: all clean
all: $(BUILD)/profd $(BUILD)/profctl

$(BUILD)/profd: $(BUILD)/obj/daemon/main.o $(BUILD)/libdaemon.a $(BUILD)/libcommon.a
$(BUILD)/profctl: $(BUILD)/obj/cli/main.o $(BUILD)/libcli.a $(BUILD)/libcommon.a
$(BUILD)/profd $(BUILD)/profctl:
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBRARY_LIBS)

$(BUILD)/libcommon.a: $(COMMON_OBJECTS)
$(BUILD)/libdaemon.a: $(DAEMON_OBJECTS)
$(BUILD)/libcli.a: $(CLI_OBJECTS)
$(BUILD)/lib%.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c | check-libraries
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.S | check-libraries
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -Wa,--noexecstack -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

include $(filter-out mk/arch.mk mk/libraries.mk,$(wildcard mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
