# `make cross` builds profd for the other architecture, and lints the files that differ there.

OWN_ARCH_FILES = $(filter %_$(ARCH).c,$(C_FILES)) $(shell grep -l ARCH_HEADER $(filter %.c,$(C_FILES)))

.PHONY: cross cross-checks sysroot
cross:
	$(call install_packages,$(CROSS_PACKAGES))
	@$(MAKE) $(AFRESH) CROSS=$(OTHER_ARCH) sysroot
	@$(MAKE) $(AFRESH) CROSS=$(OTHER_ARCH) CFLAGS=-O2 cross-checks

cross-checks: all
	@$(MAKE) $(AFRESH) $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out %.bpf.c,$(OWN_ARCH_FILES)))

sysroot: $(SYSROOT)/var/libraries
$(SYSROOT)/var/libraries: mk/libraries.mk
	mk/sysroot $(DEBIAN_ARCH) $(SYSROOT) libc6-dev libcmocka-dev $(sort $(LIBRARY_PACKAGES))
	@touch $@
