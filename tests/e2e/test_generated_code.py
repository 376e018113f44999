"""Code from JIT compilers: named from what runtimes write, with advice where they write nothing."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import procfs
from harness.folded import TRUNCATED
from harness.programs import python3
from harness.sandbox import WORKLOAD_SOURCES
from harness.tolerance import binomial_tolerance


@pytest.fixture
def perf_map():
    """Gives the path of a process's perf map, and removes the file afterwards."""
    paths = []
    yield lambda pid: paths.append(Path(f"/tmp/perf-{pid}.map")) or paths[-1]
    for path in paths:
        path.unlink(missing_ok=True)


def share(stacks, pattern):
    matching = stacks.weight(lambda stack: any(re.search(pattern, name) for name in stack))
    return matching / stacks.sampled


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_names_outlast_the_process_and_its_files(box, perf_map, kind):
    workload = box.workload("generated", kind, "made up")
    box.attach(workload)
    box.wait_for_samples(workload.pid, 50)
    workload.finish()
    perf_map(workload.pid).unlink(missing_ok=True)
    (box.directory / f"jit-{workload.pid}.dump").unlink(missing_ok=True)
    stacks = box.folded()
    assert stacks.through("main", "made up") > 0.7 * stacks.sampled, stacks


@pytest.mark.parametrize("kind", ["map", "dump"])
def test_code_at_one_address_keeps_the_name_of_its_time(box, perf_map, kind):
    names = ["first", "second", "third"]
    workload = box.workload("generated", kind, *names)
    perf_map(workload.pid)
    box.attach(workload)
    for name in names:
        workload.run_for(0.2 * procfs.SLOWDOWN)
        if name != names[-1]:
            workload.step("ready")
    workload.finish()
    stacks = box.folded()
    assert all(stacks.through("main", name) > 0.15 * stacks.sampled for name in names), stacks


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_functions_keep_their_names_when_their_code_is_collected(sandbox, perf_map, flag):
    workload = sandbox.converse("node", flag, "--expose-gc", "--no-concurrent-recompilation",
                                WORKLOAD_SOURCES / "generations.js")
    path = perf_map(workload.pid)
    sandbox.attach(workload)
    workload.step("done")
    count = workload.finish()["generations"]
    if path.exists():
        starts = re.findall(r"^(\w+) \w+ \w+:\*work", path.read_text(), re.M)
        assert len(set(starts)) < len(starts), "node has reused no address"
    stacks = sandbox.folded()
    pairs = [(re.findall(r"\bwork(\d+) ", ";".join(stack)), stack) for stack in stacks.stacks]
    seen = {numbers[-1] for numbers, _ in pairs if numbers}
    assert len(seen) == count, stacks
    # A generation is called by way of Array.map or Array.forEach, as its number is odd or even.
    wrong = sum(stacks.stacks[stack] for numbers, stack in pairs if numbers
                and int(numbers[-1]) % 2 != any("ArrayMap" in name for name in stack))
    # About 1.5% get the name of a neighbour in time.
    assert wrong / stacks.sampled < 0.02 + binomial_tolerance(0.02, stacks.sampled), stacks


@pytest.mark.parametrize("flaw", ["foreign", "stale", "symlink"])
def test_a_perf_map_that_is_not_the_processs_own_is_ignored(privileged, perf_map, flaw):
    workload = privileged.workload("generated", "map", "planted")
    path = perf_map(workload.pid)
    if flaw == "foreign":
        os.chown(path, 65534, 65534)
    elif flaw == "stale":
        os.utime(path, (1, 1))
    else:
        (privileged.directory / "elsewhere").write_text(path.read_text())
        path.unlink()
        path.symlink_to(privileged.directory / "elsewhere")
    stacks = privileged.profile(workload, 0.2)
    assert stacks.leaf("[unknown]") > 0.7 * stacks.sampled and not stacks.through("planted")
    assert ("has no names" if flaw == "stale" else "was ignored") in privileged.notes()


def test_a_hostile_name_stays_text_in_every_output(sandbox):
    name = os.fsdecode(b"a;b\n\"c\" </script> \x1b[31m \xff end")
    workload = sandbox.workload("generated", "dump", name)
    stacks = sandbox.profile(workload, 0.2)
    assert all(stack[-2] == "main" for stack in stacks.stacks if stack[-1].endswith("end"))
    assert share(stacks, r"^a:b .*</script>.*end$") > 0.7, stacks
    assert name.replace("\udcff", "\ufffd") in sandbox.snapshot()["functions"]["name"]
    assert "</script>" in json.dumps(json.loads(sandbox.profctl("report", "--json").stdout))
    for view in ("summary", "tree", "flat"):
        text = sandbox.profctl("report", "--view", view).stdout
        assert "</script>" in text and "\x1b" not in text and '\n"c"' not in text


def test_node_is_named_with_the_flags_that_the_advice_gives(sandbox, perf_map):
    script = WORKLOAD_SOURCES / "records.js"
    sandbox.profile(sandbox.converse("node", script), 0.5)
    flags, = re.findall(r"Start node with `(.*?)`", sandbox.notes())
    sandbox.profctl("shutdown")

    workload = sandbox.converse("node", *flags.split(), script)
    perf_map(workload.pid)
    stacks = sandbox.profile(workload, 1)
    assert share(stacks, r"^digest records\.js:7$") > 0.2, stacks
    assert stacks.through(TRUNCATED) < 0.1 * stacks.sampled, stacks
    assert "lack names" not in sandbox.notes()


def test_a_jvm_is_named_by_the_command_and_flag_that_the_advice_gives(sandbox, perf_map):
    def sample(*flags):
        workload = sandbox.converse("java", *flags, "-XX:TieredStopAtLevel=1", "-cp", ".",
                                    "Records")
        perf_map(workload.pid)
        workload.run_for(0.3)
        sandbox.attach(workload)
        workload.run_for(0.7)
        sandbox.profctl("stop")
        return workload

    sandbox.run("javac", "-d", ".", WORKLOAD_SOURCES / "Records.java")
    workload = sample()
    flag, = re.findall(r"lack callers\. Start java with `(.*?)`", sandbox.notes())
    workload.finish()
    sandbox.profctl("shutdown")

    workload = sample(flag)
    command, = re.findall(r"Run `(jcmd .*?)`", sandbox.notes())
    sandbox.run(*command.split())
    workload.finish()
    stacks = sandbox.folded()
    assert share(stacks, r"^Records\.digest$") > 0.5 and share(stacks, r"TreeMap\.") > 0.2, stacks
    assert "lack" not in sandbox.notes()


def test_a_jvms_unloaded_code_keeps_its_name_from_an_earlier_perf_map(sandbox, perf_map):
    sandbox.run("javac", "-d", ".", WORKLOAD_SOURCES / "Generations.java")
    workload = sandbox.converse("java", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-cp", ".",
                                "Generations")
    path = perf_map(workload.pid)
    sandbox.attach(workload)
    for answer in ("ready", None):
        workload.run_for(0.4)
        sandbox.run("jcmd", workload.pid, "Compiler.perfmap")
        stacks = sandbox.folded()
        workload.step(answer)
    assert "$First" not in path.read_text()
    assert share(stacks, r"\$First\.") > 0.15 and share(stacks, r"\$Second\.") > 0.15, stacks


def test_cpython_is_said_to_show_interpreter_frames(sandbox):
    process = python3(sandbox)
    sandbox.attach(process)
    procfs.wait_for_cpu(process.pid, 0.1)
    assert "CPython shows its interpreter" in sandbox.profctl("report").stdout
