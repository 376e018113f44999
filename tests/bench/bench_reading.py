"""Reading large profiles, beside `go tool pprof`, and the web page in Chromium."""

import os
import subprocess

from harness.browser import chromium
from harness.sandbox import BUILD

SIZES = (200_000, 2_000_000)
FOCUS = "package0::function0"  # the root, so that every stack is kept
TASKS = {  # the arguments of profctl, and of pprof
    "report": (["report", "--view", "flat"], ["-top", "-nodefraction=0"]),
    "focus": (["report", "--view", "flat", "--focus", FOCUS],
              ["-top", "-nodefraction=0", f"-focus=^{FOCUS}$"]),
    "convert": (["convert", "--format", "pprof"], ["-proto"]),
}
PAGE_NODES = 200_000
STACKS_FOR_PAGE_NODES = 42_000
AFTER_THE_NEXT_FRAME = "requestAnimationFrame(() => setTimeout(arguments[0]))"


def cost(sandbox, *command):
    """CPU seconds and peak megabytes."""
    process = sandbox.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def generate(sandbox, stacks, name):
    with open(sandbox.directory / "large.msgpack", "wb") as snapshot:
        sandbox.run(BUILD / "bench/large_profile", stacks, stdout=snapshot)
    sandbox.profctl("convert", "large.msgpack", "-o", name)


def compare(bench, stacks):
    """Both tools read the same pprof file. Returns profctl's seconds for all tasks."""
    sandbox, profctl, all_s = bench.sandbox, bench.sandbox.program("profctl"), 0
    generate(sandbox, stacks, "large.pb.gz")
    for task, (ours, theirs) in TASKS.items():
        our_s, our_mb = cost(sandbox, profctl, *ours, "large.pb.gz")
        go_s, go_mb = cost(sandbox, "go", "tool", "pprof", "-symbolize=none", *theirs,
                           "large.pb.gz")
        bench.ratio(f"{stacks:,} stacks, {task}: CPU", our_s, "pprof", go_s, "s", 1 / 5)
        bench.ratio(f"{stacks:,} stacks, {task}: memory", our_mb, "pprof", go_mb, "MB", 1 / 2)
        bench.figure(f"{stacks:,} stacks, {task}: from a snapshot",
                     cost(sandbox, profctl, *ours, "large.msgpack")[0], "s")
        all_s += our_s
    return all_s


def measure_page(bench):
    """In CPU time of the page's own thread, which runs the script, the layout and the canvas."""
    def spent_ms():
        metrics = driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return 1000 * next(row["value"] for row in metrics if row["name"] == "ThreadTime")

    def cost_ms(script):
        start_ms = spent_ms()
        driver.execute_async_script(f"{script}; {AFTER_THE_NEXT_FRAME}")
        return spent_ms() - start_ms

    generate(bench.sandbox, STACKS_FOR_PAGE_NODES, "large.html")
    with chromium() as driver:
        driver.execute_cdp_cmd("Performance.enable", {})
        driver.get((bench.sandbox.directory / "large.html").as_uri())
        cost_ms("window.boxes = app.flame.drawn.map(({box}) => box)")
        open_ms = spent_ms()  # since the navigation
        wall_ms = driver.execute_script("return performance.now()")
        nodes = driver.execute_script("return app.model.fn.length")
        zoom_ms = max(cost_ms(f"app.flame.zoom(boxes[Math.floor(boxes.length * {place})])")
                      for step in range(20) for place in (step / 20, 0))
    assert nodes >= PAGE_NODES, nodes
    bench.figure(f"page of {nodes:,} nodes: opening", open_ms, "ms", 2000)
    bench.figure(f"page of {nodes:,} nodes: the same by the clock", wall_ms, "ms")
    bench.figure(f"page of {nodes:,} nodes: slowest of 40 zooms", zoom_ms, "ms", 50)


def run(bench):
    small, large = (compare(bench, round(stacks * bench.scale)) for stacks in SIZES)
    bench.figure("CPU for 10 times the stacks", large / small, "times", 15)
    measure_page(bench)
