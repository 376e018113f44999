"""Other tools' files, damaged files, and output that fails."""

import gzip
import re

import msgpack
import pytest

from harness import profiles
from harness.profiles import flat, report, sample_file
from harness.sandbox import PYTHON, ROOT

PLAIN = "main;work it 3\nmain;caf\u00e9 2\nmain;work it 1\n"


def refusal(sandbox, content):
    (sandbox.directory / "p").write_bytes(content)
    result = sandbox.profctl("report", "p", check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    return result.stderr


@pytest.mark.parametrize("name, total", [
    ("go-sample.pb.gz", 1.76e9), ("cppbench-unsymbolized.pb.gz", 7.12e9),
    ("go-simple.pb.gz", 1.5e9), ("simple-crlf.folded", 14), ("simple-with-invalids.folded", 14),
    ("recursion.folded", 10), ("vertx.folded", 285), ("fractional-semicolon.folded", 334.618),
    ("cpp-templates.folded", 80_567_950)])
def test_sample_files_open_with_their_totals(sandbox, name, total):
    assert report(sandbox, sample_file(name), "flat")["total"] == total


def test_a_legacy_profile_is_named(sandbox):
    assert "legacy gperftools" in refusal(sandbox, sample_file("cppbench-legacy.cpu").read_bytes())


@pytest.mark.parametrize("content", [
    PLAIN.encode(), PLAIN.encode("utf-8-sig"), PLAIN.encode("utf-16"), PLAIN.strip().encode(),
    PLAIN.replace("\n", "\r\n").encode(), PLAIN.replace("\n", "\r").encode(),
    ("\n\n# note 7\n" + PLAIN.replace("\n", "  \n\n")).encode(),
    PLAIN.replace(" 3", "\t3.0").replace(" 2", "  0.2E1").encode(),
    gzip.compress(PLAIN.encode()), gzip.compress(PLAIN[:9].encode()) + gzip.compress(
        PLAIN[9:].encode())], ids=range(10))
def test_folded_text_reads_the_same_however_it_was_saved(sandbox, content):
    result = sandbox.profctl("convert", "-", "--format", "FOLDED", input=content, text=False)
    assert (result.stdout.decode(), result.stderr) == ("main;caf\u00e9 2\nmain;work it 4\n", b"")


def test_skipped_lines_are_told(sandbox):
    result = sandbox.profctl("convert", "-", "--format", "folded", input="a 1\njunk\nb 2\n")
    assert result.stdout == "a 1\nb 2\n" and "first line 2" in result.stderr


def test_a_rate_turns_counts_into_time(sandbox):
    path = profiles.save_folded(sandbox.directory / "p", {("a",): 50})
    assert flat(sandbox, path, "--rate", "100", step=10**6) == {"a": (500, 500)}


@pytest.mark.parametrize("content, message", [
    (b"", "empty"), (b"just\nwords\n", "no profile"), (b"a 1\nb 1,234\n", "line 2: '1,234'"),
    (b"a -1\n", "not a count"), (b"a 1e30\n", "limit"), (b"PERFILE2...", "perf script"),
    (b'{"meta": 1}', "JSON"), (gzip.compress(b"a 1\n")[:-3], "cut off"),
    (msgpack.packb({"a": 1}), "no version"),
    (msgpack.packb({"nodes": 0, "version": 2}), "newer profctl"),
    (b"\x82\xa7version\x01\xa5nodes\x81\xa5frame\xdd\xff\xff\xff\xff", "cut off"),
    (b"\x82\xa7version\x01\xa1x" + b"\x91" * 1_000_000, "cut off")], ids=range(12))
def test_what_is_no_profile_gets_one_clear_line(sandbox, content, message):
    assert message in refusal(sandbox, content)


@pytest.mark.parametrize("table, column, value, message", [
    ("nodes", "parent", 3, "follows its child"), ("nodes", "frame", 999, "lacks a row"),
    ("nodes", "self_ns", 1, "do not add up"), ("nodes", "self_ns", 2**63, "limit"),
    ("frames", "inlined_into", 0, "inlined more than"), ("threads", "name", 7, "threads.name"),
    ("functions", "kind", "odd", "functions.kind")])
def test_a_damaged_snapshot_is_refused(sandbox, table, column, value, message):
    snapshot = profiles.server().map()
    snapshot[table][column][0] = value
    assert message in refusal(sandbox, msgpack.packb(snapshot))


def test_a_file_past_the_size_limit_is_not_read(sandbox):
    with open(sandbox.directory / "p", "wb") as sparse:
        sparse.truncate(3 << 30)
    assert "2 GiB" in sandbox.profctl("report", "p", check=False).stderr


def test_unknown_keys_and_any_order_are_accepted(sandbox):
    snapshot = {"novelties": {"name": [1.5, b"x", {}]}, **profiles.server().map()}
    snapshot["nodes"]["heap_bytes"] = [[]]
    (sandbox.directory / "p").write_bytes(msgpack.packb(dict(reversed(snapshot.items()))))
    assert flat(sandbox, "p")["scan"] == (560, 560)


def test_the_documented_reader_reads_a_snapshot(sandbox):
    sandbox.profctl("convert", profiles.server().save(sandbox.directory / "p"), "-o", "out.msgpack")
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/snapshot.md").read_text(), re.S)[1]
    assert sandbox.run(PYTHON, "-c", program).stdout.startswith("2.24 s scan\n")


def test_a_failed_write_leaves_the_old_file(sandbox):
    path = profiles.server().save(sandbox.directory / "p")
    (sandbox.directory / "old.html").write_text("precious")
    result = sandbox.run("/bin/sh", "-c", 'ulimit -f 4; exec "$@"', "-", sandbox.program("profctl"),
                         "convert", path, "-o", "old.html", check=False)
    assert result.returncode == 1 and "old.html: File too large" in result.stderr
    assert (sandbox.directory / "old.html").read_text() == "precious"
    assert {entry.name for entry in sandbox.directory.iterdir()} == {"p", "old.html"}
    with open("/dev/full", "w") as full:
        result = sandbox.profctl("convert", path, "--format", "svg", stdout=full, check=False)
    assert result.returncode == 1 and "No space left" in result.stderr


def test_a_snapshot_of_the_first_release_opens_whole(sandbox):
    stored = ROOT / "tests/e2e/stored/version-1.msgpack"
    folded = sandbox.profctl("convert", stored, "--format", "folded", "--by-thread").stdout
    assert folded == stored.with_suffix(".folded").read_text()
    sandbox.profctl("convert", stored, "-o", "again.msgpack")
    again = sandbox.saved_snapshot("again.msgpack")
    for name, old in msgpack.unpackb(stored.read_bytes()).items():
        if isinstance(old, dict):
            assert {column: again[name][column] for column in old} == old
