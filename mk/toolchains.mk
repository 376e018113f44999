# `make test-clang` builds with clang, and with msgpack-c under its newer pkg-config name where
# conda-forge has that. It runs the tests that depend most on how the agent was compiled.

NEW_MSGPACK := $(abspath $(CONDA))/libmsgpack-c
CLANG_BUILD := $(BUILD)/clang
CLANG_TESTS := $(addprefix tests/e2e/test_,no_harm.py heap_harm.py protocol.py)

.PHONY: test-clang
test-clang: e2e-programs $(if $(MICROMAMBA),$(CONDA)/libmsgpack-c/.fetched)
	@PKG_CONFIG_PATH=$(NEW_MSGPACK)/lib/pkgconfig $(MAKE) $(AFRESH) CC=clang BUILD=$(CLANG_BUILD) \
		LDFLAGS=-Wl,-rpath,$(NEW_MSGPACK)/lib all
	@$(if $(MICROMAMBA),ldd $(CLANG_BUILD)/profd | grep -q $(NEW_MSGPACK))
	@ln -sf -t $(CLANG_BUILD) ../workloads ../other-agent
	PROFD_BUILD=$(CLANG_BUILD) PYTHONPATH=tests $(PYTHON) -m pytest -n $(E2E_JOBS) \
		-k 'not restricted' $(CLANG_TESTS)
