# `make vm-test` runs the BPF engine's tests in a QEMU guest: those that sample cgroups and whole
# machines or change kernel settings, and the ordinary ones again, on the distribution's kernel.
# VM_KERNEL is a kernel package, as a name for apt or as a .deb file. It is unpacked, not installed.

VM_KERNEL ?=
VM_ACCEL ?= tcg
VM_TESTS ?= tests/vm tests/e2e/test_bpf_access.py tests/e2e/test_bpf.py

.PHONY: vm-test packages-vm
packages-vm:
	$(call install_packages,$(TEST_PACKAGES) $(VM_PACKAGES))

vm-test: packages-vm
	@$(MAKE) $(AFRESH) all workloads
	$(HARNESS) tests/vm/guest.py --kernel '$(VM_KERNEL)' --accel $(VM_ACCEL) -- \
		$(VM_TESTS) $(PYTEST_FLAGS)
