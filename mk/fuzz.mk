# `make fuzz` runs each tests/fuzz/fuzz_NAME.c under libFuzzer, ASan and UBSan; FUZZ=NAME picks one.
# Inputs in tests/fuzz/seeds/NAME/, and the words of tests/fuzz/NAME.dict, give it a start. The
# corpus, the log and any failing input stay in $(BUILD)/fuzz/runs/NAME/.

FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600

.PHONY: fuzz
fuzz: packages-fuzz
	@$(MAKE) $(AFRESH) BUILD=$(BUILD)/fuzz CC=clang \
		SANITIZE='$(ASAN_FLAGS) -fsanitize=fuzzer-no-link' $(addprefix run-fuzzer-,$(FUZZ))

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/libdaemon.a $(BUILD)/libcommon.a
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBRARY_LIBS)

run-fuzzer-%: RUN = $(BUILD)/runs/$*
run-fuzzer-%: $(BUILD)/fuzz_%
	@mkdir -p $(RUN)/corpus
	@echo "Fuzzing $* for $(FUZZ_SECONDS) s"
	@DEBUGINFOD_URLS= $< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(RUN)/ \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $(FUZZ_FLAGS) \
		$(RUN)/corpus $(wildcard tests/fuzz/seeds/$*) >$(RUN)/log 2>&1 \
		|| { tail -n 60 $(RUN)/log; exit 1; }
	@echo "$*: $$(tail -n 1 $(RUN)/log)"
