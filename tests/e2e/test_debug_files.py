"""Separate debug files: found where they may be, and never trusted."""

import contextlib
import lzma
import os
import pwd
import random
import re
import shutil
import signal
import socket
import urllib.request

import pytest

from harness import procfs
from harness.builds import build_id, compile_workload
from harness.folded import Folded

BRIEFLY_S = 0.15


class Split:
    """The workload `inlined`, stripped, and its debug file, which lies where nothing looks."""

    def __init__(self, sandbox, *flags):
        self.sandbox = sandbox
        self.program = compile_workload(sandbox, "inlined", "-g", *flags, compiler="g++")
        self.folder = sandbox.directory / "debug"
        self.debug = self.folder / "inlined.debug"
        self.folder.mkdir()
        sandbox.run("objcopy", "--only-keep-debug", self.program, self.debug)
        sandbox.run("strip", self.program)

    def link(self):
        self.sandbox.run("objcopy", f"--add-gnu-debuglink={self.debug}", self.program)

    def file_by_build_id(self):
        identity = build_id(self.sandbox, self.program)
        place = self.folder / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
        place.parent.mkdir(parents=True)
        self.debug = self.debug.rename(place)

    def profile(self):
        return self.sandbox.profile(self.sandbox.converse(self.program), BRIEFLY_S)


def detail(stacks):
    """What a profile of `inlined` has of its names. It fails if one is wrong."""
    frames = ";".join(stacks.stacks.most_common(1)[0][0])
    patterns = {"inlines": r";main;survey;geometry::measure;geometry::Grid::sum$",
                "symbols": r";main;survey$", "nothing": r"(;inlined\+0x\w+){2}$"}
    found, = (name for name, pattern in patterns.items() if re.search(pattern, frames))
    return found


@pytest.mark.parametrize("folder", [".", ".debug"])
def test_a_debuglink_leads_beside_the_program(sandbox, folder):
    split = Split(sandbox, "-Wl,--build-id=none")
    split.link()
    (sandbox.directory / folder).mkdir(exist_ok=True)
    shutil.move(split.debug, sandbox.directory / folder)
    assert detail(split.profile()) == "inlines"


@pytest.mark.parametrize("compression", ["zlib", "zlib-gnu", "zstd"])
def test_a_debug_dir_is_searched_by_build_id(sandbox, compression):
    split = Split(sandbox)
    if sandbox.run("objcopy", f"--compress-debug-sections={compression}", split.debug,
                   check=False).returncode:
        pytest.skip(f"this objcopy lacks {compression}")
    split.file_by_build_id()
    sandbox.serve("--debug-dir", split.folder)
    assert detail(split.profile()) == "inlines"


def test_minidebuginfo_gives_symbols(sandbox):
    split = Split(sandbox)
    sandbox.run("strip", "--strip-debug", split.debug)
    (sandbox.directory / "mini").write_bytes(lzma.compress(split.debug.read_bytes()))
    sandbox.run("objcopy", "--add-section", ".gnu_debugdata=mini", split.program)
    assert detail(split.profile()) == "symbols"


@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf_is_read_and_its_absence_is_reported(sandbox, version):
    program = compile_workload(sandbox, "inlined", f"-gdwarf-{version}", "-gsplit-dwarf",
                               compiler="g++")
    assert detail(sandbox.profile(sandbox.converse(program), BRIEFLY_S)) == "inlines"
    sandbox.profctl("shutdown")
    for unit in sandbox.directory.glob("*.dwo"):
        unit.unlink()
    assert detail(sandbox.profile(sandbox.converse(program), BRIEFLY_S)) == "symbols"
    assert ".dwo files of inlined are missing" in sandbox.notes()


def test_what_dwz_has_moved_to_a_shared_file_is_read(sandbox):
    split = Split(sandbox, "-gdwarf-4")
    twin = shutil.copy(split.debug, split.folder / "twin")
    sandbox.run("dwz", "-m", split.folder / "shared", "-M", "shared", split.debug, twin)
    sandbox.serve("--debug-dir", split.folder)
    assert detail(split.profile()) == "inlines"


def test_a_saved_profile_is_named_later_without_the_program(sandbox):
    split = Split(sandbox)
    stripped = split.profile()
    assert detail(stripped) == "nothing"
    sandbox.profctl("dump", "-o", "saved.msgpack")
    sandbox.profctl("shutdown")
    split.program.unlink()
    sandbox.profctl("convert", "saved.msgpack", "--debug-dir", split.folder, "-o", "named.msgpack")
    named = sandbox.saved_stacks("named.msgpack")
    assert detail(named) == "inlines" and named.total == stripped.total


def test_the_summary_points_out_a_stripped_file_until_it_is_named(sandbox):
    split = Split(sandbox)
    split.profile()
    assert "inlined is stripped" in sandbox.profctl("report").stdout
    assert "stripped" not in sandbox.profctl("report", "--debug-dir", split.folder).stdout


def test_one_step_takes_a_debug_dir(sandbox):
    split = Split(sandbox)
    sandbox.profd("attach", sandbox.converse(split.program).pid, "-d", "0.5s", "--debug-dir",
                  split.folder, "-o", "out.folded")
    assert detail(Folded((sandbox.directory / "out.folded").read_text())) == "inlines"


def of_another_build(split):
    other = compile_workload(split.sandbox, "inlined", "-g", "-Dsurvey=impostor", compiler="g++",
                             output="other")
    other.replace(split.debug)


def cut_short(split):
    os.truncate(split.debug, split.debug.stat().st_size // 2)


def with_a_changed_name(split):
    split.link()
    split.debug.write_bytes(split.debug.read_bytes().replace(b"survey", b"swerve"))


def with_junk_for_dwarf(split):
    (split.sandbox.directory / "junk").write_bytes(random.Random(1).randbytes(5000))
    split.sandbox.run("objcopy", "--update-section", ".debug_info=junk", split.debug)


def not_elf(split):
    split.debug.write_text("<html>Not Found</html>")


@pytest.mark.parametrize("spoil, left, reason", [
    (of_another_build, "nothing", "of another build"),
    (cut_short, "nothing", "damaged"),
    (with_a_changed_name, "nothing", "checksum is wrong"),
    (with_junk_for_dwarf, "symbols", "debug information of inlined was ignored"),
    (not_elf, "nothing", "not an ELF file"),
])
def test_a_bad_debug_file_is_reported_and_ignored(sandbox, spoil, left, reason):
    split = Split(sandbox)
    spoil(split)
    sandbox.serve("--debug-dir", split.folder)
    assert detail(split.profile()) == left
    assert reason in sandbox.notes()


@pytest.fixture
def stuck_dump(sandbox):
    """A dump whose names never come: libdw waits for ever on a FIFO in place of a split unit."""
    program = compile_workload(sandbox, "inlined", "-g", "-gsplit-dwarf", compiler="g++")
    unit, = sandbox.directory.glob("*.dwo")
    unit.unlink()
    os.mkfifo(unit)
    sandbox.attach(workload := sandbox.converse(program))
    sandbox.wait_for_samples(workload.pid, 30)
    sandbox.profctl("stop")
    screen, terminal = os.openpty()
    with open(screen) as progress, open(terminal, "w") as stderr:
        dump = sandbox.spawn(sandbox.program("profctl"), "dump", "-o", "out.folded", stderr=stderr)
        assert "waiting for the daemon to name the functions" in progress.readline()
        procfs.wait_until(lambda: procfs.children(sandbox.daemon_pid()), "the reader to start")
        yield dump


def test_a_reader_that_dies_costs_only_the_detail(sandbox, stuck_dump):
    reader, = procfs.children(sandbox.daemon_pid())
    os.kill(reader, signal.SIGKILL)
    assert stuck_dump.wait(procfs.PATIENCE_S) == 0
    assert detail(Folded((sandbox.directory / "out.folded").read_text())) == "symbols"
    assert "crashed or took too long" in sandbox.notes()


def test_a_reader_that_hangs_does_not_keep_the_daemon_alive(sandbox, stuck_dump):
    """Left alone, the reader would be given a minute."""
    reader, = procfs.children(sandbox.daemon_pid())
    sandbox.profctl("shutdown", timeout=30)
    assert not procfs.is_running(reader)


@pytest.mark.parametrize("mode, left", [(0o644, "inlines"), (0o640, "nothing")])
def test_a_root_daemon_reads_for_a_user_only_what_that_user_could(privileged, mode, left):
    split = Split(privileged)
    split.link()
    split.debug = split.debug.rename(privileged.directory / split.debug.name)
    split.debug.chmod(mode)
    privileged.directory.chmod(0o755)
    privileged.serve("--allow-all")
    nobody = pwd.getpwnam("nobody")
    user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    assert detail(split.profile()) == "inlines"  # root's answers are remembered from here on
    privileged.account = user
    assert detail(split.profile()) == left
    assert ("permission to read it is denied" in privileged.notes()) == (left == "nothing")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_debuginfod_supplies_the_debug_file(sandbox):
    split = Split(sandbox)
    url = f"http://127.0.0.1:{free_port()}"
    sandbox.spawn("debuginfod", "-p", url.rpartition(":")[2], "-d", ":memory:", "-F", split.folder,
                  env={"LD_PRELOAD": str(sandbox.program("libloopback_only.so"))})

    def is_indexed():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError):
            return opener.open(f"{url}/buildid/{identity}/debuginfo").read()

    identity = build_id(sandbox, split.program)
    procfs.wait_until(is_indexed, "debuginfod to find the file")
    sandbox.serve(env={"DEBUGINFOD_URLS": url})
    split.profile()
    procfs.wait_until(lambda: detail(sandbox.folded()) == "inlines", "the names to arrive")


def test_a_debuginfod_that_never_answers_does_not_hold_a_dump_up(sandbox):
    split = Split(sandbox)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sandbox.serve(env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{silent.getsockname()[1]}",
                           "DEBUGINFOD_TIMEOUT": "0"})
        assert detail(split.profile()) == "nothing"
        assert "debuginfod has yet to send" in sandbox.notes()
        sandbox.profctl("shutdown")


def protobuf(*fields):
    """Of pairs of a field's number and its value, which is a number or bytes."""
    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])
    return b"".join(varint(key << 3) + varint(value) if isinstance(value, int) else
                    varint(key << 3 | 2) + varint(len(value)) + value for key, value in fields)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie", "-fuse-ld=lld"])
def test_another_tools_pprof_is_named_by_its_file_offsets(sandbox, flag):
    split = Split(sandbox, flag)
    address = int(re.search(r"(\w+) T main\n", sandbox.run("nm", split.debug).stdout)[1], 16)
    segments = sandbox.run("readelf", "-lW", split.program).stdout
    code = re.search(r"LOAD +(\w+) (\w+) .* R E", segments)
    offset, start = (int(number, 16) & -4096 for number in code.groups())
    bias = 0 if flag == "-no-pie" else 0x555500000000
    strings = "", "cpu", "nanoseconds", str(split.program), build_id(sandbox, split.program)
    (sandbox.directory / "theirs").write_bytes(protobuf(
        (1, protobuf((1, 1), (2, 2))), (2, protobuf((1, 1), (2, 1000))),
        (3, protobuf((1, 1), (2, bias + start), (3, bias + start + 2**20), (4, offset),
                     (5, 3), (6, 4))),
        (4, protobuf((1, 1), (2, 1), (3, bias + address))),
        *((6, text.encode()) for text in strings)))
    sandbox.profctl("convert", "theirs", "-o", "saved.msgpack")
    sandbox.profctl("convert", "theirs", "-o", "saved.pb.gz")

    def name(path):
        return sandbox.profctl("convert", path, "--debug-dir", split.folder,
                               "--format", "folded").stdout.split()[0]
    assert {name(path) for path in ("theirs", "saved.msgpack", "saved.pb.gz")} == {"main"}
    split.program.unlink()
    assert name("theirs") == "main"
