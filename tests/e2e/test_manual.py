"""Manual pages under man and groff, completions in the real shells, and the docs' examples."""

import gzip
import os
import pty
import re
import select
import shutil
import time

import pytest

from harness import procfs, profiles
from harness.fleet import Fleet, basic
from harness.history import History
from harness.installation import LOOP
from harness.manual import Shell, blocks, commands, commands_in_table
from harness.profiles import Builder
from harness.pyroscope import Pyroscope
from harness.sandbox import PYTHON, ROOT
from harness.users import ALICE, TEAM, as_user, yama_scope

PROGRAMS = ("profd", "profctl")
DONE = "<done>"
LEAK = """
print("ready", flush=True)
kept = []
while True:
    kept = kept[-999:] + [bytes(9999)]
"""
SERVER_AROUND_LOOP = """
#include <unistd.h>
static const struct request { const char *path; } *request = &(struct request){"/login"};
static int lookup(const struct request *wanted) { for (int i = 0; i < 999999; i++); return 0; }
int main(void) { LOOP }
"""


def generate(sandbox, program, *words):
    return sandbox.run(sandbox.program(program), "--generate", *words).stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_pages_are_clean_and_say_all_that_the_help_does(sandbox, program):
    pages = generate(sandbox, program, "pages").split()
    assert len(pages) > 4
    for page in pages:
        (sandbox.directory / page).write_text(generate(sandbox, program, "man", page))
    assert sandbox.run("groff", "-man", "-ww", "-z", "-Tutf8", *pages[:1]).stderr == ""
    shown = sandbox.run("man", "--warnings=w", "-l", *pages, env={"MANWIDTH": "100"})
    assert shown.stderr == ""
    texts = re.split(r"^NAME$", shown.stdout, flags=re.M)[1:]
    for page, text in zip(pages, texts, strict=True):
        if not page.endswith(".1"):
            continue
        words = page[:-2].split("-", 1)
        help_text = sandbox.run(sandbox.program(program), *words[1:], "--help").stdout
        options, _, examples = help_text.partition("Options:")[2].partition("Examples:")
        flat = "".join(text.replace("`", "").split())
        for line in (options + examples).splitlines():
            assert "".join(line.replace("`", "").split()) in flat, f"{page}: {line}"
    assert len(sandbox.run("lexgrog", *pages).stdout.splitlines()) == len(pages)


class Terminal:
    """An interactive shell. Ctrl-T completes, and then lists the candidates, each after a `>>`."""

    def __init__(self, sandbox, *command):
        self.master, slave = pty.openpty()
        sandbox.spawn("setsid", "--ctty", "--wait", *command, stdin=slave, stdout=slave,
                      stderr=slave, env={"TERM": "dumb"}, start_new_session=False)
        os.close(slave)
        self.read()

    def read(self):
        text = ""
        while DONE not in text:
            assert select.select([self.master], [], [], procfs.PATIENCE_S)[0], text
            text += os.read(self.master, 65536).decode()
        return text

    def complete(self, line):
        os.write(self.master, line.encode() + b"\t\x14")
        return set(re.findall(r">>([^\r\n]+)", self.read()))


BASH_SETUP = """
. /usr/share/bash-completion/bash_completion
for program in profd profctl; do
    . ./$program.bash
    eval "listing_$program() { _$program; printf '\\\\n>>%s\\\\n' \\"\\${COMPREPLY[@]}\\"; }"
    complete -F listing_$program $program
done
bind -x '"\\C-t": READLINE_LINE=; echo "<do""ne>"'
echo "<do""ne>"
"""

ZSH_SETUP = """
fpath=($PWD $fpath)
autoload compinit; compinit -u -D
unsetopt autolist
compadd() {
    local -a found
    [[ ${@[1,(i)(-|--)]} == *-[OAD]\\ * ]] || builtin compadd -O found "$@"
    (($#found)) && printf '\\n>>%s\\n' $found >/dev/tty
    builtin compadd "$@"
}
finish() { BUFFER=; echo "<do""ne>" >/dev/tty }
zle -N finish; bindkey -e; bindkey '^T' finish
zle-line-init() { echo "<do""ne>" >/dev/tty }
zle -N zle-line-init
"""


@pytest.fixture(params=["bash", "zsh", "fish"])
def complete(request, sandbox):
    """A function from the start of a command line to what the shell offers for its last word."""
    shell, home = request.param, sandbox.directory
    for program in PROGRAMS:
        name = f"_{program}" if shell == "zsh" else f"{program}.{shell}"
        (home / name).write_text(generate(sandbox, program, shell))
    if shell == "fish":
        (home / ".local/share/fish/generated_completions").mkdir(parents=True)

        def ask_fish(line):
            result = sandbox.run("fish", "-c", "source profd.fish; source profctl.fish; "
                                 "complete -C $argv[1]", line)
            assert result.stderr == ""
            return {row.split("\t")[0] for row in result.stdout.splitlines()}
        yield ask_fish
        return
    (home / f".{shell}rc").write_text(BASH_SETUP if shell == "bash" else ZSH_SETUP)
    terminal = Terminal(sandbox, shell, *(["--rcfile", ".bashrc"] if shell == "bash" else ["-d"]))
    yield terminal.complete
    os.close(terminal.master)


def test_completions(sandbox, complete):
    def offered(line):
        return {word.rpartition("=")[2].rstrip("/") or word[:-1] for word in complete(line)}

    (sandbox.directory / "out.msgpack").touch()
    (sandbox.directory / "outside").mkdir()
    assert offered("profd at") == {"attach"}
    assert offered("profctl re") == {"report", "reset"}
    assert offered("profd attach --eng") == {"--engine"}
    assert offered("profd attach --engine ") == {"auto", "signal", "bpf"}
    assert offered("profctl report --view=tr") == {"tree"}
    assert offered("profctl dump --format s") == {"speedscope", "svg"}
    assert offered("profd attach -f s") == {"speedscope", "svg"}
    assert offered("profctl report --json out") == {"out.msgpack", "outside"}
    assert offered("profctl report --source-dir out") == {"outside"}
    assert offered("profctl status out") == offered("profctl start --title out") == set()
    assert offered("profctl mark out") == set()
    assert offered("profd attach --heap --engine b") == {"bpf"}
    assert str(os.getpid()) in offered(f"profd attach {str(os.getpid())[:-1]}")
    assert "sqlite3" in offered("profd run -r 99 -- sqlit") & offered("profd run -o x sqlit")
    assert offered("profd run --rate=9 -o x profctl sto") == {"stop"}
    assert offered("profd run --ra") == {"--rate"}
    assert "--rate" not in offered("profd run -- profctl stop --ra")
    for program, command in (("profd", "attach"), ("profctl", "diff")):
        help_text = sandbox.run(sandbox.program(program), command, "--help").stdout
        assert offered(f"{program} {command} --") == \
            set(re.findall(r"^  (?:-\w, |    )(--[\w-]+)", help_text, re.M))


def test_the_readmes_commands(sandbox):
    shell = Shell(sandbox, sandbox.workload("shares").pid)
    (sandbox.directory / "Makefile").write_text(f"all:\n\t{LOOP.replace('$', '$$')}\n")
    attach, run, doctor = map(shell.run, commands("README.md", 1))
    assert "Saved in  out.msgpack" in attach and "Hottest paths" in run
    assert "can be sampled" in doctor
    shutil.copy(sandbox.directory / "out.msgpack", sandbox.directory / "new.msgpack")
    shown = {line: shell.run(line) for line in commands_in_table("README.md", "Run")}
    assert "sixty" in shown["profctl top out.msgpack"]
    assert "sixty" in (sandbox.directory / "out.html").read_text()
    assert "the daemon has ended" in shown["profctl shutdown"]


def test_the_examples_of_reading(sandbox):
    sandbox.attach(sandbox.workload("shares"))
    for name in "out", "old", "new":
        profiles.server().save(sandbox.directory / f"{name}.msgpack")
    summary, tree, top, _, diff, gate = map(
        Shell(sandbox).run, commands("docs/reading.md", 0) + commands("docs/reading.md", 1))
    assert "Hottest paths" in summary and "scan" in tree and "[live]" in top
    assert "within sampling error" in diff and "passed" in gate


def test_the_examples_of_wall_mode(sandbox):
    wall, stacks = map(Shell(sandbox, sandbox.workload("shares").pid).run,
                       commands("docs/wall.md", 0))
    assert "States" in wall and "1 running" in stacks


def test_the_examples_of_bpf_for_one_process(bpf):
    shell = Shell(bpf, bpf.workload("shares").pid)
    for line in commands("docs/bpf.md", 0)[:2]:
        assert "1234" in line and re.search("Engine +bpf", shell.run(line), re.I)


def test_the_examples_of_the_heap(sandbox):
    (sandbox.directory / "server").write_text(f"#!{PYTHON}\nlist(map(bytes, [999] * 9999))")
    (sandbox.directory / "server").chmod(0o755)
    leaky = sandbox.converse(PYTHON, "-c", LEAK)
    shell = Shell(sandbox, leaky.pid)
    attach, run, _, view, _ = map(shell.run, commands("docs/heap.md", 0))
    assert "still live" in attach and "still live" in run and "heap-live" in view
    leaky.run_for(0.1)
    for name in "old", "new":
        sandbox.profctl("dump", "-o", f"{name}.msgpack")
    late, callers, _, gate = (shell.run(line, statuses=(0, 3, 4) if "--fail" in line else (0,))
                              for line in commands("docs/heap.md", 1))
    assert "before this range" in late and "its callers" in callers and "Gate" in gate


def test_the_examples_of_markers(sandbox):
    include, _, loop = blocks("docs/markers.md", "c")[0].partition("\n")
    (sandbox.directory / "server.c").write_text(
        include + SERVER_AROUND_LOOP.replace("LOOP", loop.replace("epoll_wait(...)", "usleep(9)")))
    sandbox.run("cc", "-I", ROOT / "include", "-o", "server", "server.c")
    shell = Shell(sandbox, sandbox.spawn("./server").pid)
    attach, *others = commands("docs/markers.md", 0)
    shell.run(attach)
    procfs.wait_until(lambda: set(sandbox.snapshot()["samples"]["labels"]) - {None},
                      "a sample with a label")
    _, timeline, labelled, _ = map(shell.run, others)
    for fact in "load test begins", "query", "cache miss", "heartbeats", "endpoint=/login":
        assert fact in timeline
    assert "lookup" in labelled


def test_the_examples_of_completions(sandbox):
    bash, zsh, fish, man = commands("docs/install.md", 1)
    shell = Shell(sandbox)
    (sandbox.directory / ".zfunc").mkdir()
    assert "_profctl" in shell.run(f"{bash}; complete -p profctl")
    assert "#compdef profctl" in shell.run(f"{zsh}; cat ~/.zfunc/_profctl", "zsh")
    assert "report" in shell.run(f"{fish}; complete -C 'profctl rep'", "fish")
    assert "Sample a running process" in shell.run(man)


def test_the_examples_of_the_history(sandbox):
    """In a zone where it is half past three."""
    history, minute = History(sandbox), int(time.time()) // 60
    history.config.write_text(blocks("docs/service.md", "ini")[0])
    Shell(sandbox).run("profd serve --config profd.conf --check")
    (history.directory / "web").mkdir(parents=True)
    for number, ago in enumerate([24 * 60 + 18, 90, 18, 5]):
        start = (minute - ago) * 60
        window = Builder(60, start_unix_ns=start * 10**9).add([f"ago{ago}"], 500, at_s=1)
        name = time.strftime("%Y%m%dT%H%M%S.000000000Z_60.000000000s", time.gmtime(start))
        (history.directory / f"web/{name}_{number}.msgpack.gz").write_bytes(
            gzip.compress(window.save(sandbox.directory / "good.msgpack").read_bytes()))
    history.directory.chmod(0o700)
    history.configure({})
    history.start()
    shell = Shell(sandbox, TZ="ZZZ%+d:%02d" % divmod((minute - 210) % 1440, 60))
    shown = [set(re.findall(r"ago(\d+)", shell.run(line))) for line in
             commands("docs/service.md", 0)[1:] + commands_in_table("docs/service.md", "Compares")]
    assert shown == [{"18"}, {"90", "18"}, {"90", "18"}, {"1458", "18"}, {"18", "5"}, {"5", "18"}]


def test_the_examples_of_pushing_and_scraping(sandbox):
    fleet = Fleet(sandbox)
    fleet.add_service("web")
    fleet.secret("pyroscope", "user:password\n")
    push, http = blocks("docs/fleet.md", "ini")
    shell = Shell(sandbox)
    shell.run(re.search(r"\(umask.*\)", http)[0].replace("/etc/profd", "."))
    with Pyroscope() as server:
        server.authorization = basic("user:password")
        sections = (push + http).replace("https://pyroscope.example.com", server.url) \
            .replace("/etc/profd", str(sandbox.directory)).replace(":6061", ":0") \
            .replace("[http]", f"spool = {fleet.spool}\n[http]")
        fleet.config.write_text(fleet.write().read_text() + sections)
        History.start(fleet)
        fleet.wait_for_log("serving http")
        server.wait_for(1)
        assert server.pushes[0].labels.items() >= {"env": "prod", "region": "eu"}.items()
        fleet.wait_for_windows("web", 1)
        go, _ = (shell.run(line.replace("6061", str(fleet.address[1])))
                 for line in commands("docs/fleet.md", 0) + commands("docs/fleet.md", 1))
        assert "Saved profile" in go and sandbox.saved_stacks("cpu.pb.gz").through("sixty")
        fleet.stop()


def test_the_example_of_a_shared_daemon(machine):
    if yama_scope():
        pytest.skip("Yama keeps ordinary users from attaching")
    (machine.sandbox.directory / "group").write_text(f"developers:x:{TEAM}:\n")
    pid = machine.process(*as_user(ALICE)).pid
    output = machine.with_empty_run_and_tmp(f"""
        mount --no-canonicalize --bind ./group /etc/group; PATH=.:$PATH
        member() {{ {" ".join(as_user(ALICE, TEAM))} "$@"; }}
        {blocks("docs/security.md", "")[0].strip().removeprefix("sudo ")} &
        await member profctl status
        member profd attach {pid}; member profctl status
        alice profctl status || member profctl shutdown || echo both refused
        profctl reset --all; profctl shutdown""")
    assert "on /run/profd/profd.sock" in output and f"(pid {pid}): sampling" in output
    assert "both refused" in output and "join its group" in output
    assert "discarded the recordings" in output and "the daemon has ended" in output
