# The libraries that profd links, as PKG-CONFIG-NAME:DEBIAN-PACKAGE.

MSGPACK := $(shell $(PKG_CONFIG) --exists msgpack-c 2>/dev/null && echo msgpack-c || echo msgpack)

LIBRARIES += $(MSGPACK):libmsgpack-dev
LIBRARIES += libunwind-generic:libunwind-dev
LIBRARIES += libbpf:libbpf-dev
LIBRARIES += libelf:libelf-dev
LIBRARIES += libdw:libdw-dev
LIBRARIES += libdeflate:libdeflate-dev liblzma:liblzma-dev libzstd:libzstd-dev
LIBRARIES += libevent_core:libevent-dev libevent_extra:libevent-dev
LIBRARIES += jansson:libjansson-dev
LIBRARIES += zlib:zlib1g-dev
LIBRARIES += libutf8proc:libutf8proc-dev
LIBRARIES += libxxhash:libxxhash-dev
LIBRARIES += libprotobuf-c:libprotobuf-c-dev
LIBRARIES += ncursesw:libncurses-dev
LIBRARIES += inih:libinih-dev

# Those that come without a pkg-config file, as LIBRARY-FILE:DEBIAN-PACKAGE.
PLAIN_LIBRARIES += $(if $(filter x86_64,$(ARCH)),libZydis.so:libzydis-dev)
PLAIN_LIBRARIES += libiberty.a:libiberty-dev

# Loaded only when they are needed; the build takes their headers.
LIBRARIES += libsystemd:libsystemd-dev
LIBRARIES += libdebuginfod:libdebuginfod-dev
LIBRARIES += libcurl:libcurl4-openssl-dev

LIBRARY_NAMES := $(foreach library,$(LIBRARIES),$(firstword $(subst :, ,$(library))))
LIBRARY_PACKAGES := $(foreach library,$(LIBRARIES) $(PLAIN_LIBRARIES),$(lastword $(subst :, ,$(library))))
LIBRARY_CFLAGS := $(shell $(PKG_CONFIG) --cflags $(LIBRARY_NAMES) 2>/dev/null)
LIBRARY_LIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARY_NAMES) 2>/dev/null)
LIBRARY_LIBS += -lm
LIBRARY_LIBS += $(foreach library,$(PLAIN_LIBRARIES),-l:$(firstword $(subst :, ,$(library))))

.PHONY: check-libraries
check-libraries:
	@$(PKG_CONFIG_SETTINGS) mk/check-libraries '$(CC)' $(LIBRARIES) $(PLAIN_LIBRARIES)
