"""profd's names for addresses of a file, and llvm-symbolizer's."""

import os
import re

from harness.sandbox import BUILD

PROFD = (BUILD / "oracle/symbolize",)
LLVM = ("llvm-symbolizer", "--no-demangle", "--inlines", "--obj")


def run(sandbox, symbolizer, file, addresses):
    return sandbox.run(*symbolizer, file, input="".join(f"{address:#x}\n" for address in addresses),
                       timeout=600)


def chains(output):
    """For each address, its (symbol, file, line), innermost first."""
    def frame(symbol, place):
        file, line, _ = place.rsplit(":", 2)
        return symbol, os.path.normpath(file), int(line)

    return [list(map(frame, lines[::2], lines[1::2]))
            for lines in (block.split("\n") for block in output.strip().split("\n\n"))]


def symbol_places(sandbox, file):
    """The addresses of each function symbol."""
    places = {}
    for address, name in re.findall(r"^(\w+) [TtWwi] ([^@\n]+)", sandbox.run("nm", file).stdout,
                                    re.MULTILINE):
        places.setdefault(name, set()).add(address)
    return places


def same_file(ours, theirs):
    """LLVM 14 writes a relative compilation directory twice, for the files directly in it."""
    return theirs in (ours, os.path.join(os.path.dirname(ours), ours))


def disagreements(ours, theirs, places):
    """The indexes of the addresses that differ in a function, a file or a line. Symbols at one
    address are one function, without a line no file is compared, and PLT stubs are left out, since
    LLVM does not name them."""
    def same(our, their):
        return ((our[0] == their[0] or places.get(our[0], set()) & places.get(their[0], set()))
                and our[2] == their[2] and (same_file(our[1], their[1]) or not our[2]))

    assert len(ours) == len(theirs)
    return [index for index, (our, their) in enumerate(zip(ours, theirs))
            if not our[0][0].endswith("@plt")
            and (len(our) != len(their) or not all(map(same, our, their)))]
