# Debian and Ubuntu packages, one a line, by the target that needs them. `A|B` means B where the
# distribution has no A. The libraries that profd links are in libraries.mk.

BUILD_PACKAGES += clang
BUILD_PACKAGES += gcc
BUILD_PACKAGES += libc6-dev
BUILD_PACKAGES += pkg-config
BUILD_PACKAGES += protobuf-c-compiler

DEMO_PACKAGES += sqlite3

DEB_PACKAGES += build-essential
DEB_PACKAGES += debhelper

TEST_PACKAGES += $(DEB_PACKAGES)
TEST_PACKAGES += bash-completion
TEST_PACKAGES += fish
TEST_PACKAGES += lintian
TEST_PACKAGES += man-db
TEST_PACKAGES += openssl
TEST_PACKAGES += python3-yaml
TEST_PACKAGES += zsh
TEST_PACKAGES += clang
TEST_PACKAGES += debuginfod
TEST_PACKAGES += default-jdk-headless
TEST_PACKAGES += dwz
TEST_PACKAGES += chromium|chromium-browser
TEST_PACKAGES += chromium-driver|chromium-chromedriver
TEST_PACKAGES += g++
TEST_PACKAGES += golang-go
TEST_PACKAGES += libc6-dbg
TEST_PACKAGES += libcmocka-dev
TEST_PACKAGES += libjemalloc2
TEST_PACKAGES += libtcmalloc-minimal4|libtcmalloc-minimal4t64
TEST_PACKAGES += lld
TEST_PACKAGES += llvm
TEST_PACKAGES += mold
TEST_PACKAGES += musl-tools
TEST_PACKAGES += nginx
TEST_PACKAGES += nodejs
TEST_PACKAGES += postgresql
TEST_PACKAGES += python3
TEST_PACKAGES += python3-jsonschema
TEST_PACKAGES += python3-msgpack
TEST_PACKAGES += python3-pytest
TEST_PACKAGES += python3-seccomp
TEST_PACKAGES += python3-selenium
TEST_PACKAGES += python3-pytest-xdist
TEST_PACKAGES += redis-server
TEST_PACKAGES += redis-tools
TEST_PACKAGES += rustc
TEST_PACKAGES += sqlite3
TEST_PACKAGES += systemd
TEST_PACKAGES += tmux
TEST_PACKAGES += vim
TEST_PACKAGES += xz-utils

LINT_PACKAGES += clang-format
LINT_PACKAGES += clang-tidy
LINT_PACKAGES += flake8

FUZZ_PACKAGES += clang
FUZZ_PACKAGES += musl-tools
FUZZ_PACKAGES += xz-utils
FUZZ_PACKAGES += libclang-rt-dev|libclang-common-14-dev

BENCH_PACKAGES += elfutils
BENCH_PACKAGES += google-perftools
BENCH_PACKAGES += heaptrack
BENCH_PACKAGES += libgoogle-perftools-dev
BENCH_PACKAGES += linux-perf|linux-tools-generic
BENCH_PACKAGES += llvm
BENCH_PACKAGES += openjdk-17-dbg
BENCH_PACKAGES += openjdk-17-jdk-headless
BENCH_PACKAGES += time

# Compilers for the architecture that this machine is not.
CROSS_PACKAGES += clang-tidy
CROSS_PACKAGES += debian-archive-keyring
CROSS_PACKAGES += gcc-$(subst _,-,$(OTHER_ARCH))-linux-gnu

VM_PACKAGES += g++-$(subst _,-,$(OTHER_ARCH))-linux-gnu
VM_PACKAGES += busybox-static
VM_PACKAGES += cpio
VM_PACKAGES += python3-pytest-instafail
VM_PACKAGES += qemu-system-arm
VM_PACKAGES += qemu-system-x86
VM_PACKAGES += systemd

# Unpacked into the sysroot, for a guest of the other architecture.
GUEST_PACKAGES += base-files
GUEST_PACKAGES += bash
GUEST_PACKAGES += busybox-static
GUEST_PACKAGES += clang
GUEST_PACKAGES += coreutils
GUEST_PACKAGES += libc6-dbg
GUEST_PACKAGES += dash
GUEST_PACKAGES += default-jdk-headless
GUEST_PACKAGES += diffutils
GUEST_PACKAGES += findutils
GUEST_PACKAGES += g++
GUEST_PACKAGES += grep
GUEST_PACKAGES += gzip
GUEST_PACKAGES += iproute2
GUEST_PACKAGES += libc-bin
GUEST_PACKAGES += libcmocka-dev
GUEST_PACKAGES += libjemalloc2
GUEST_PACKAGES += libstd-rust-dev
GUEST_PACKAGES += libtcmalloc-minimal4
GUEST_PACKAGES += lld
GUEST_PACKAGES += make
GUEST_PACKAGES += mawk
GUEST_PACKAGES += mold
GUEST_PACKAGES += mount
GUEST_PACKAGES += musl-tools
GUEST_PACKAGES += nginx
GUEST_PACKAGES += nodejs
GUEST_PACKAGES += openssl
GUEST_PACKAGES += procps
GUEST_PACKAGES += python3
GUEST_PACKAGES += python3-jsonschema
GUEST_PACKAGES += python3-msgpack
GUEST_PACKAGES += python3-pytest
GUEST_PACKAGES += python3-pytest-instafail
GUEST_PACKAGES += redis-server
GUEST_PACKAGES += redis-tools
GUEST_PACKAGES += sed
GUEST_PACKAGES += sqlite3
GUEST_PACKAGES += systemd
GUEST_PACKAGES += tar
GUEST_PACKAGES += util-linux
GUEST_PACKAGES += vim
GUEST_PACKAGES += xz-utils
