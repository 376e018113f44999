# `make install`, `make uninstall` and `make deb`. docs/install.md describes them.

PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/ /,$(PREFIX)),,$(PREFIX))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system

.PHONY: install uninstall deb
install uninstall deb: export BUILD := $(BUILD)
install uninstall: export DESTDIR := $(DESTDIR)
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export SYSCONFDIR := $(SYSCONFDIR)
install uninstall: export UNITDIR := $(UNITDIR)

install: all
install uninstall:
	@packaging/place-files $@

deb:
	$(call install_packages,$(DEB_PACKAGES))
	@$(MAKE) $(AFRESH) all
	@packaging/build-deb
