"""The programs that read profd's exports."""

import contextlib
import json

from harness.sandbox import ROOT

CONSUMERS = ROOT / "tests/consumers/node_modules"


@contextlib.contextmanager
def firefox_profiler(sandbox, path):
    """Loads the file in the Firefox Profiler's command-line tool, and yields a way to ask it."""
    def run(*words):
        return sandbox.run("node", CONSUMERS / ".bin/profiler-cli", *words,
                           env={"PROFILER_CLI_SESSION_DIR": str(sandbox.directory / "sessions"),
                                "PROFILER_CLI_NO_SYMBOLICATE": "1"}).stdout

    try:
        run("load", path)
        yield lambda *words: json.loads(run(*words, "--json"))
    finally:
        run("stop", "--all")


def gecko_threads(path):
    """Those of all processes, as the file has them."""
    document = json.loads(path.read_text())
    return [thread for part in (document, *document["processes"]) for thread in part["threads"]]
