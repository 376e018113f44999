# `make demo` profiles the distribution's own sqlite3 at work.

.PHONY: demo
demo: packages-demo
	@$(MAKE) $(AFRESH) all
	$(BUILD)/profd run -o $(BUILD)/demo.msgpack -- sqlite3 :memory: < tests/workloads/orders.sql
