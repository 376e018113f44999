"""Functions, files and lines agree with llvm-symbolizer."""

import random
import re

import pytest

from harness import symbolizers
from harness.programs import cxx_source
from harness.sandbox import ROOT, WORKLOAD_SOURCES

ADDRESSES = 10_000


def c_program(sandbox, compiler, *flags):
    """Of this project's own sources, with each function that they call left unresolved."""
    sources = [ROOT / "common/symbols" / f"{name}.c"
               for name in ("cfi", "cfi_machine", "flow", "go_table", "symbol_search")]
    sandbox.run(compiler, f"-I{ROOT}", "-D_GNU_SOURCE", "-O2", "-fPIC", "-c", *flags, *sources)
    sandbox.run(compiler, "-shared", *flags, *sandbox.directory.glob("*.o"), "-o", "program")


def cxx_program(sandbox, compiler, *flags):
    (sandbox.directory / "program.cc").write_text(cxx_source(4) + "int main() {}\n")
    sandbox.run(compiler, "-O2", *flags, "program.cc", "-o", "program")


def rust_program(sandbox, *flags):
    sandbox.run("rustc", "--edition", 2021, "-O", *flags, WORKLOAD_SOURCES / "rust_threads.rs",
                "-o", "program")


def some_instructions(sandbox, file):
    listing = sandbox.run("objdump", "-d", "--no-show-raw-insn", "-j", ".text", file).stdout
    found = re.findall(r"^ *(\w+):\t(?!nop|data16|cs nop|int3|xchg +%ax,%ax)", listing, re.M)
    assert len(found) > 3000
    return [int(address, 16) for address in random.Random(1).choices(found, k=ADDRESSES)]


def names(sandbox, symbolizer, file, addresses):
    return symbolizers.chains(symbolizers.run(sandbox, symbolizer, file, addresses).stdout)


@pytest.mark.parametrize("build, arguments", [
    (c_program, "gcc -gdwarf-4"),
    (c_program, "clang -gdwarf-5 -gz"),
    (cxx_program, "g++ -gdwarf-5 -gz"),
    (cxx_program, "clang++ -gdwarf-4 -ffunction-sections -Wl,--gc-sections,-E"),
    (cxx_program, "clang++ -gdwarf-5 -gsplit-dwarf"),
    (rust_program, "-g"),
])
def test_names_agree_with_llvm_symbolizer(sandbox, build, arguments):
    build(sandbox, *arguments.split())
    addresses = some_instructions(sandbox, "program")
    ours, theirs = (names(sandbox, symbolizer, "program", addresses)
                    for symbolizer in (symbolizers.PROFD, symbolizers.LLVM))
    assert sum(len(chain) > 1 for chain in theirs) > ADDRESSES / 4
    differing = symbolizers.disagreements(ours, theirs,
                                          symbolizers.symbol_places(sandbox, "program"))
    assert len(differing) <= 0.001 * ADDRESSES, \
        [(hex(addresses[i]), ours[i], theirs[i]) for i in differing[:3]]


@pytest.mark.parametrize("arguments, packer", [
    ("gcc -gdwarf-4", "dwp"),
    ("clang -gdwarf-4", "llvm-dwp"),
    ("clang -gdwarf-5", "llvm-dwp"),
])
def test_a_package_says_what_its_split_units_said(sandbox, arguments, packer):
    c_program(sandbox, *arguments.split(), "-gsplit-dwarf")
    addresses = some_instructions(sandbox, "program")
    before = names(sandbox, symbolizers.PROFD, "program", addresses)
    assert sum(len(chain) > 1 for chain in before) > ADDRESSES / 4
    units = list(sandbox.directory.glob("*.dwo"))
    sandbox.run(packer, *units, "-o", "program.dwp")
    for unit in units:
        unit.unlink()
    assert names(sandbox, symbolizers.PROFD, "program", addresses) == before


def test_stripped_go_agrees_with_the_dwarf_that_it_lost(sandbox):
    sandbox.run("go", "build", "-o", "program", WORKLOAD_SOURCES / "goroutines.go",
                env={"GOCACHE": str(symbolizers.BUILD / "go-cache")})
    sandbox.run("strip", "program", "-o", "stripped")
    sandbox.run("objcopy", "--decompress-debug-sections", "program")
    addresses = some_instructions(sandbox, "program")
    ours = names(sandbox, symbolizers.PROFD, "stripped", addresses)
    theirs = names(sandbox, symbolizers.LLVM, "program", addresses)
    # The linker tells assembly from its Go wrapper by a suffix that the runtime's table lacks.
    theirs = [[(name.removesuffix(".abi0"), *place) for name, *place in chain] for chain in theirs]
    differing = symbolizers.disagreements(ours, theirs, {})
    assert len(differing) <= 0.001 * ADDRESSES, \
        [(hex(addresses[i]), ours[i], theirs[i]) for i in differing[:3]]
