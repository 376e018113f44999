# What the tests of common/symbols need beyond the workloads.

# fuzz_elf starts from real files, which are built here because none is kept in the repository.
ELF_CORPUS := $(BUILD)/runs/elf/corpus
SEED_BUILD := -I. -D_GNU_SOURCE -Os -Wl,-z,noseparate-code tests/fuzz/elf_seed.c

run-fuzzer-elf: $(ELF_CORPUS)/seed-library
$(ELF_CORPUS)/seed-library: tests/fuzz/elf_seed.c
	@mkdir -p $(@D)
	gcc $(SEED_BUILD) -g -gz -fno-asynchronous-unwind-tables -o $(@D)/seed-debug-frame
	musl-gcc $(SEED_BUILD) -static -s -o $(@D)/seed-musl
	gcc $(SEED_BUILD) -shared -fPIC -Wl,-soname,seed -o $@
	xz -c $@ >$(@D)/seed.xz
	objcopy -S --add-section .gnu_debugdata=$(@D)/seed.xz --add-gnu-debuglink=$@ $@ $(@D)/seed-linked

# Programs that let tests compare the walker and the names with other judges.
ORACLES := $(addprefix $(BUILD)/oracle/,against_libunwind against_execution symbolize)

e2e-programs: $(ORACLES)
bench-programs: $(BUILD)/oracle/symbolize
$(BUILD)/oracle/%: $(BUILD)/obj/tests/oracle/%.o $(call objects,tests/oracle/tracee.c tests/oracle/tracee_$(ARCH).c) \
		$(BUILD)/libdaemon.a $(BUILD)/libcommon.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lunwind-ptrace $(LIBRARY_LIBS)
