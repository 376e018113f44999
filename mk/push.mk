# Lets tests and benchmarks push profiles whose contents they know.

e2e-programs bench-programs: $(BUILD)/oracle/push_snapshot
