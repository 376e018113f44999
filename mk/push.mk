# Lets tests and benchmarks push profiles whose contents they know.

e2e-programs bench-programs: $(BUILD)/oracle/push_snapshot

# Debian packs promtool with a server that starts when it is installed, so it is only unpacked.
packages-test: $(if $(shell command -v apt-get),$(BUILD)/tools/promtool)
$(BUILD)/tools/promtool:
	$(call install_packages,debian-archive-keyring)
	SUITE=bookworm mk/sysroot --alone $(DEBIAN_ARCH) $@.package prometheus
	mv $@.package/usr/bin/promtool $@
	rm -rf $@.package
