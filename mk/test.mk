# `make test` runs everything; `make unit`, `unit-asan`, `unit-tsan`, `e2e` and `soak-short` run
# one part each, and install nothing.

ASAN_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
E2E_JOBS ?= 2
TSAN_SOURCES := $(wildcard tests/unit/test_ring*.c tests/unit/test_store*.c)

.PHONY: test unit-asan unit-tsan e2e e2e-programs
test: packages-test
	@$(MAKE) $(AFRESH) unit
	@$(MAKE) $(AFRESH) unit-asan
	@$(MAKE) $(AFRESH) unit-tsan
	@$(MAKE) $(AFRESH) e2e
	@$(MAKE) $(AFRESH) test-clang
	@$(MAKE) $(AFRESH) soak-short

unit-asan:
	@$(MAKE) $(AFRESH) BUILD=$(BUILD)/asan SANITIZE='$(ASAN_FLAGS)' unit

unit-tsan:
	@$(MAKE) $(AFRESH) BUILD=$(BUILD)/tsan SANITIZE=-fsanitize=thread \
		UNIT_TESTS='$(TSAN_SOURCES:tests/unit/%.c=$(BUILD)/tsan/unit/%)' unit

# Whatever else the end-to-end tests run is a further prerequisite of e2e-programs.
e2e-programs: all workloads $(BUILD)/other-agent/profd
e2e: e2e-programs
	$(HARNESS) -m pytest -n $(E2E_JOBS) tests/e2e $(PYTEST_FLAGS)

# A profd whose agent was compiled differently stands for another release.
OTHER_IMAGE := $(BUILD)/other-agent/obj/daemon/engine/signal/image.o
$(BUILD)/other-agent/profd: $(BUILD)/profd
	@$(MAKE) $(AFRESH) BUILD=$(@D) AGENT_CFLAGS='$(AGENT_CFLAGS) -O1' $(OTHER_IMAGE)
	$(CC) $(ALL_LDFLAGS) -o $@ $(BUILD)/obj/daemon/main.o $(OTHER_IMAGE) $(BUILD)/libdaemon.a \
		$(BUILD)/libcommon.a $(LIBRARY_LIBS)
