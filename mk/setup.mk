# `make packages-test`, and so on, installs what that target lacks.
#
# What make learned from pkg-config before an install is stale after it, so a target that installs
# does its work in a second make, through $(MAKE) $(AFRESH).

PYTHON := /usr/bin/python3
AFRESH = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
HARNESS = PROFD_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON)

install_packages = @mk/install-packages \
	$(foreach package,$(sort $(BUILD_PACKAGES) $(LIBRARY_PACKAGES) $1),'$(package)')

.PHONY: $(addprefix packages-,demo test lint fuzz bench)
packages-demo:
	$(call install_packages,$(DEMO_PACKAGES))
packages-test:
	$(call install_packages,$(TEST_PACKAGES))
packages-lint:
	$(call install_packages,$(TEST_PACKAGES) $(LINT_PACKAGES))
packages-fuzz:
	$(call install_packages,$(FUZZ_PACKAGES))
packages-bench:
	$(call install_packages,$(TEST_PACKAGES) $(BENCH_PACKAGES))
