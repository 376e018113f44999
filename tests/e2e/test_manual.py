"""Manual pages under man and groff, and completions in the real shells."""

import os
import pty
import re
import select

import pytest

from harness import procfs

PROGRAMS = ("profd", "profctl")
DONE = "<done>"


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
