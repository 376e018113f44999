"""Builds the workloads in other ways than `make workloads` does."""

from harness.sandbox import ROOT, WORKLOAD_SOURCES


def compile_workload(sandbox, name, *flags, compiler="gcc", output=None):
    """Returns the path of the result, in the sandbox's directory."""
    source, = WORKLOAD_SOURCES.glob(f"{name}.c*")
    result = sandbox.directory / (output or name)
    sandbox.run(compiler, f"-I{ROOT}", "-D_GNU_SOURCE", "-O2", "-pthread", source, *flags,
                "-o", result)
    return result


def build_id(sandbox, file):
    return sandbox.run("readelf", "-n", file).stdout.split("Build ID: ")[1].split()[0]
