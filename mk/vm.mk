# `make vm-test` runs tests in QEMU guests, on Debian's stock kernels for both architectures: those
# that sample cgroups and whole machines or change kernel settings, and the end-to-end tests that
# depend on the kernel or the architecture.
#
# VM_ARCH picks one architecture. VM_KERNEL is a kernel package, as a name in the release VM_SUITE,
# a .deb file, or a folder with a boot/vmlinuz-*. Packages are unpacked, not installed.

VM_ARCH ?= x86_64 aarch64
VM_KERNEL ?=
VM_SUITE ?=
VM_ACCEL ?= tcg
VM_E2E := access accuracy bpf bpf_access bpf_auto corners daemon_death detach doctor generated_code \
	heap lifecycle markers names no_harm seccomp signals walker wall whole_stacks workloads_notice_harm
# tests/vm comes last: it ends by forbidding ptrace for good.
VM_TESTS ?= $(VM_E2E:%=tests/e2e/test_%.py) tests/vm

.PHONY: vm-test packages-vm guest-system guest-test
packages-vm:
	$(call install_packages,$(TEST_PACKAGES) $(CROSS_PACKAGES) $(VM_PACKAGES))

vm-test: packages-vm
	@set -e; for arch in $(VM_ARCH); do \
		cross=$$([ $$arch = $(ARCH) ] || echo CROSS=$$arch); \
		$(MAKE) $(AFRESH) $$cross guest-system; \
		[ -n "$$cross" ] || $(MAKE) $(AFRESH) deb; \
		$(MAKE) $(AFRESH) $$cross guest-test; \
	done

# A guest of this machine's architecture runs this machine's programs.
guest-system: $(if $(CROSS),$(SYSROOT)/var/guest) $(BUILD)/docker/usr/sbin/dockerd
# Only unpacked: installing Docker would start it on this machine.
$(BUILD)/docker/usr/sbin/dockerd:
	SUITE=bookworm mk/sysroot --alone $(DEBIAN_ARCH) $(BUILD)/docker docker.io containerd runc \
		libdevmapper1.02.1 apparmor
$(SYSROOT)/var/guest: mk/packages.mk $(SYSROOT)/var/libraries
	mk/sysroot $(DEBIAN_ARCH) $(SYSROOT) $(GUEST_PACKAGES)
	ln -sf vim.basic $(SYSROOT)/usr/bin/vim
	ln -sf mawk $(SYSROOT)/usr/bin/awk
	ln -sf gcc $(SYSROOT)/usr/bin/cc
	cd $(SYSROOT)/usr/bin && ln -sf ../lib/jvm/default-java/bin/j* .
	$(PYTHON) -m compileall -qq -s $(SYSROOT) -p / $(SYSROOT)/usr/lib/python3* || true
	@touch $@

# Debian 12's QEMU can leave a CPU in code that the kernel has just patched, which hangs the guest.
ifneq ($(and $(filter x86_64,$(ARCH)),$(shell grep -s =bookworm /etc/os-release)),)
guest-test: export PATH := $(CURDIR)/$(BUILD)/qemu/usr/bin:$(PATH)
guest-system: $(BUILD)/qemu/usr/bin/qemu-system-x86_64
$(BUILD)/qemu/usr/bin/qemu-system-x86_64:
	SUITE=bookworm-backports mk/sysroot --alone $(shell dpkg --print-architecture) $(BUILD)/qemu \
		qemu-system-x86 qemu-system-common qemu-system-data seabios
endif

guest-test: all workloads $(ORACLES) $(BUILD)/other-agent/profd $(if $(CROSS),$(UNIT_TESTS))
	$(HARNESS) tests/vm/guest.py --arch $(ARCH) --system '$(SYSROOT)/' --accel $(VM_ACCEL) \
		--kernel '$(VM_KERNEL)' --suite '$(VM_SUITE)' -- $(VM_TESTS) $(PYTEST_FLAGS)
