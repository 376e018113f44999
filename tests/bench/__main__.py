"""Runs the benchmarks: each bench_NAME.py has a docstring and a function `run(bench)`."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

from harness import procfs
from harness.sandbox import Sandbox


class Bench:
    """What a benchmark is given: a sandbox, a scale for its run times, and ways to print."""

    def __init__(self, sandbox, scale):
        self.sandbox = sandbox
        self.scale = scale
        self.missed = []

    def figure(self, label, value, unit, at_most=None):
        """A figure that has no peer."""
        self._print(label, f"{value:.4g} {unit}", value, at_most)

    def ratio(self, label, ours, peer_name, peers, unit, at_most=None):
        """profd's figure beside a peer's from the same run. `at_most` bounds their ratio."""
        ratio = ours / peers
        text = f"{ours:.4g} {unit}, {peer_name} {peers:.4g} {unit}, ratio {ratio:.3f}"
        self._print(label, text, ratio, at_most)

    def _print(self, label, text, value, at_most):
        if at_most is not None:
            text += f" (goal {at_most:.3g}: {'met' if value <= at_most else 'MISSED'})"
            if value > at_most:
                self.missed.append(label)
        print(f"  {label:<44} {text}", flush=True)


def describe_machine():
    model = procfs.fields(".", "cpuinfo").get("model name\t", platform.machine())
    return f"{model}, {os.cpu_count()} cores, Linux {platform.release()}"


def main():
    known = sorted(path.stem[len("bench_"):] for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every run time")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")

    print(describe_machine())
    missed = []
    for name in arguments.names or known:
        module = importlib.import_module(f"bench.bench_{name}")
        print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
        with Sandbox() as sandbox:
            bench = Bench(sandbox, arguments.scale)
            module.run(bench)
            missed += [f"{name}: {label}" for label in bench.missed]
    return "\nGoals missed:\n  " + "\n  ".join(missed) if missed else 0


if __name__ == "__main__":
    sys.exit(main())
