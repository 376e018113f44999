"""Help, versions and wrong command lines."""

import re

import pytest

from harness.refusal import assert_refused


@pytest.mark.parametrize("program", ["profd", "profctl"])
def test_every_command_has_help_with_examples_and_a_version(sandbox, program):
    run = getattr(sandbox, program)
    overview = run("--help").stdout
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:")[1].split("\n\n")[0], re.M)
    assert len(commands) >= 4
    version = run("--version").stdout
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", version)
    for command in commands:
        text = run(command, "--help").stdout
        assert text.startswith(f"Usage: {program} {command} ")
        assert f"{program} {command}" in text.split("Examples:")[1]
        assert run("help", command).stdout == text
        assert run(command, "--version").stdout == version
    bare = run(check=False)
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", overview)


@pytest.mark.parametrize("line, phrase", [
    ("profctl stauts", "did you mean `profctl status`?"),
    ("profctl attach 1", "did you mean `profd attach`?"),
    ("profd stop", "did you mean `profctl stop`?"),
    ("profd frobnicate", "unknown command 'frobnicate'"),
    ("profctl status --jsno", "did you mean --json?"),
    ("profctl status extra", "unexpected argument 'extra'"),
    ("profctl stacks 1234", "is --pid missing"),
    ("profctl convert in.msgpack out.html", "is --output missing"),
    ("profctl report --tree", "did you mean --view tree?"),
    ("profd attach 9999998 --wall", "did you mean --mode wall?"),
    ("profd attach 9999998 --heap 64K", "did you mean --heap=64K?"),
    ("profctl stop --pid", "--pid needs a value"),
    ("profctl stop --pid 5 --all", "not both"),
    ("profctl start --rate 0", "from 1 to 10000"),
    ("profctl start --engine perf", "not one of auto, signal, bpf"),
    (f"profctl start --title {'x' * 256}", "at most 255 bytes"),
    ("profd attach", "needs one of a pid"),
    ("profd attach redis", "'redis' is not a process id"),
    ("profd attach 99999999999", "is not a process id"),
    ("profd attach 9999998 -d soon", "not a duration"),
    ("profd attach 9999998 9999999 -d 1", "take one PID"),
    ("profd attach 9999998 -d 1 --paused", "--paused does not go with"),
    ("profd run --format png true", "unknown format 'png'"),
    ("profd run --", "too few arguments"),
    ("profd serve --max-memory 64", "less than 1M"),
    ("profd serve --allow-group no-such-group", "no group"),
])
def test_misuse_is_named_and_has_no_effect(sandbox, line, phrase):
    program, *arguments = line.split()
    assert_refused(getattr(sandbox, program)(*arguments, check=False), phrase, status=2)
    assert not list(sandbox.directory.iterdir())


def test_a_pid_in_place_of_a_file_leads_to_attach(sandbox):
    assert_refused(sandbox.profctl("report", "1234", check=False), "`profd attach 1234`")


def test_what_the_user_typed_stays_text(sandbox):
    result = sandbox.profctl("\x1b[2J\nx\udcff", check=False)
    assert_refused(result, "'?[2J?x?'", status=2)


def test_options_may_precede_the_command(sandbox, daemon):
    result = sandbox.profctl("--socket", sandbox.socket, "status", env={"PROFD_SOCKET": "none"})
    assert f"pid {daemon.pid}" in result.stdout


def test_output_that_cannot_be_written_is_a_failure(sandbox, daemon):
    with open("/dev/full", "w") as full:
        assert_refused(sandbox.profctl("status", stdout=full, check=False), "No space left")
