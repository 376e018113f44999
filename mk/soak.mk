# `make soak` runs each tests/soak/test_NAME.py. SOAK=NAME picks some, and SOAK_SCALE=0.1 multiplies
# every count and duration.

SOAK ?= $(patsubst tests/soak/test_%.py,%,$(wildcard tests/soak/test_*.py))
SOAK_SCALE ?= 1

.PHONY: soak soak-short
soak: packages-test
	@$(MAKE) $(AFRESH) all workloads
	SOAK_SCALE=$(SOAK_SCALE) $(HARNESS) -m pytest -v $(SOAK:%=tests/soak/test_%.py) $(PYTEST_FLAGS)

soak-short: all workloads
	SOAK_SCALE=0.005 $(HARNESS) -m pytest tests/soak $(PYTEST_FLAGS)
