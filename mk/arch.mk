# The architecture that is built for: the compiler's own, or with CROSS=aarch64 or CROSS=x86_64 that
# one, from Debian's cross compiler and the libraries that `make CROSS=... sysroot` has unpacked.

ARCH := $(or $(CROSS),$(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null))),$(shell uname -m))
OTHER_ARCH := $(if $(filter aarch64,$(ARCH)),x86_64,aarch64)
DEBIAN_ARCH := $(if $(filter aarch64,$(ARCH)),arm64,amd64)

# A file whose name ends in an architecture is built only for that one.
for_arch = $(foreach file,$1,$(if $(filter %_$(OTHER_ARCH),$(basename $(file))),,$(file)))

PKG_CONFIG = $(PKG_CONFIG_SETTINGS) pkg-config
# libgcc's atomics for aarch64 need glibc.
MUSL_FLAGS := $(if $(filter aarch64,$(ARCH)),-mno-outline-atomics)
MUSL_CC := musl-gcc $(MUSL_FLAGS)
RUSTC := rustc

ifdef CROSS
TRIPLE := $(CROSS)-linux-gnu
BUILD ?= build/$(CROSS)
SYSROOT := $(abspath $(or $(SYSROOT),build/sysroot-$(CROSS)))
SYSROOT_FLAG := --sysroot=$(SYSROOT)
CC := $(TRIPLE)-gcc $(SYSROOT_FLAG)
CXX := $(TRIPLE)-g++ $(SYSROOT_FLAG)
LD := $(TRIPLE)-ld
AR := $(TRIPLE)-ar
OBJCOPY := $(TRIPLE)-objcopy
TIDY_FLAGS := --target=$(TRIPLE) $(SYSROOT_FLAG)
PKG_CONFIG_SETTINGS := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLE)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig
MUSL_CC = sed 's| /usr| $(SYSROOT)/usr|g; s|-L/usr|-L$(SYSROOT)/usr|' \
	$(SYSROOT)/usr/lib/$(CROSS)-linux-musl/musl-gcc.specs >$@.specs && $(TRIPLE)-gcc -specs $@.specs \
	$(MUSL_FLAGS)
RUSTC := /usr/bin/rustc --target $(CROSS)-unknown-linux-gnu --sysroot $(SYSROOT)/usr \
	-C linker=$(TRIPLE)-gcc
endif
