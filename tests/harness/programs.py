"""The distribution's own programs at work. Each function starts one, with enough to do for about
a minute, and returns its Popen."""

import subprocess

from harness.sandbox import PYTHON, WORKLOAD_SOURCES

CXX_TEMPLATES = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
template <int N> struct Key {
    int value;
    bool operator<(Key other) const { return value < other.value; }
};
template <int N> long use(int count) {
    std::map<Key<N>, std::vector<std::string>> map;
    std::vector<Key<N>> keys;
    for (int i = 0; i < count; i++) {
        map[{i * N}].push_back("x");
        keys.push_back({i ^ N});
    }
    std::sort(keys.begin(), keys.end());
    return map.size() + keys[0].value;
}
"""


def cxx_source(instances):
    """A C++ file that takes about a tenth of a second an instance to compile with -O2."""
    return CXX_TEMPLATES + "".join(f"template long use<{n}>(int);\n" for n in range(instances))


def python3(sandbox, **options):
    script = sandbox.reachable(WORKLOAD_SOURCES / "records.py")
    return sandbox.converse(PYTHON, script, **options).process


def sqlite3(sandbox, **options):
    script = sandbox.directory / "many_orders.sql"
    script.write_text((WORKLOAD_SOURCES / "orders.sql").read_text() * 100)
    with open(script) as statements:
        return sandbox.spawn("sqlite3", ":memory:", stdin=statements, stdout=subprocess.DEVNULL,
                             **options)


def cc1plus(sandbox, **options):
    source = sandbox.directory / "templates.ii"
    sandbox.run("g++", "-E", "-xc++", "-", "-o", source, input=cxx_source(600))
    compiler = sandbox.run("g++", "-print-prog-name=cc1plus").stdout.strip()
    return sandbox.spawn(compiler, "-quiet", "-fpreprocessed", "-O2", source, "-o", "templates.s",
                         **options)


PROGRAMS = {program.__name__: program for program in (python3, sqlite3, cc1plus)}
