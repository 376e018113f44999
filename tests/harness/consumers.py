"""The programs that read profd's exports."""

import contextlib
import json

from harness import procfs
from harness.sandbox import ROOT

CONSUMERS = ROOT / "tests/consumers/node_modules"


@contextlib.contextmanager
def firefox_profiler(sandbox, path):
    """Loads the file in the Firefox Profiler's command-line tool, and yields a way to ask it."""
    def run(*words, check=True):
        return sandbox.run("node", CONSUMERS / ".bin/profiler-cli", *words, check=check,
                           env={"PROFILER_CLI_SESSION_DIR": str(sandbox.directory / "sessions"),
                                "PROFILER_CLI_NO_SYMBOLICATE": "1"})

    try:
        loading = run("load", path, check=False)
        if loading.returncode:  # it waits only half a second for its daemon, which goes on
            assert "still starting" in loading.stderr, loading.stderr
            procfs.wait_until(lambda: run("profile", "info", check=False).returncode == 0,
                              "the Firefox Profiler to load")
        yield lambda *words: json.loads(run(*words, "--json").stdout)
    finally:
        run("stop", "--all")


def gecko_threads(path):
    """Those of all processes, as the file has them."""
    document = json.loads(path.read_text())
    return [thread for part in (document, *document["processes"]) for thread in part["threads"]]
