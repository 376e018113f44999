"""Reading large profiles, beside `go tool pprof`, and the web page in Chromium."""

import os
import subprocess

from harness.browser import chromium
from harness.profiles import report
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
TIMED_SAMPLES, TIMED_THREADS = 500_000, 2000  # with a marker and a wait to five samples
AFTER_THE_NEXT_FRAME = "requestAnimationFrame(() => setTimeout(arguments[0]))"


def cost(sandbox, *command):
    """CPU seconds and peak megabytes."""
    process = sandbox.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def generate(sandbox, stacks, name, *threads):
    with open(sandbox.directory / "large.msgpack", "wb") as snapshot:
        sandbox.run(BUILD / "bench/large_profile", stacks, *threads, stdout=snapshot)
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


class Page:
    """Costs are CPU time of the page's own thread, which runs the script, the layout and the
    canvas."""

    def __init__(self, driver, path):
        self.driver = driver
        driver.execute_cdp_cmd("Performance.enable", {})
        driver.get(path.as_uri())
        self.cost_ms("window.boxes = app.flame.drawn.map(({box}) => box)")
        self.open_ms = self.spent_ms()  # since the navigation

    def spent_ms(self):
        metrics = self.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        return 1000 * next(row["value"] for row in metrics if row["name"] == "ThreadTime")

    def cost_ms(self, script):
        start_ms = self.spent_ms()
        self.driver.execute_async_script(f"{script}; {AFTER_THE_NEXT_FRAME}")
        return self.spent_ms() - start_ms


def measure_page(bench):
    generate(bench.sandbox, STACKS_FOR_PAGE_NODES, "large.html")
    with chromium() as driver:
        page = Page(driver, bench.sandbox.directory / "large.html")
        wall_ms = driver.execute_script("return performance.now()")
        nodes = driver.execute_script("return app.model.fn.length")
        zoom_ms = max(page.cost_ms(f"app.flame.zoom(boxes[Math.floor(boxes.length * {place})])")
                      for step in range(20) for place in (step / 20, 0))
    assert nodes >= PAGE_NODES, nodes
    bench.figure(f"page of {nodes:,} nodes: opening", page.open_ms, "ms", 2000)
    bench.figure(f"page of {nodes:,} nodes: the same by the clock", wall_ms, "ms")
    bench.figure(f"page of {nodes:,} nodes: slowest of 40 zooms", zoom_ms, "ms", 50)


def measure_timeline(bench, samples):
    """pprof has no timeline, so its plainest report on the same stacks stands in. Returns the
    view's seconds."""
    sandbox, profctl = bench.sandbox, bench.sandbox.program("profctl")
    generate(sandbox, samples, "large.pb.gz", TIMED_THREADS)
    burst, = report(sandbox, "large.msgpack", "timeline")["bursts"]
    assert burst["total_ns"] == 160_000_000, burst
    go_s = cost(sandbox, "go", "tool", "pprof", "-symbolize=none", "-top", "large.pb.gz")[0]
    view_s = cost(sandbox, profctl, "report", "large.msgpack", "--view", "timeline")[0]
    bench.ratio(f"{samples:,} samples, timeline: CPU", view_s, "pprof -top", go_s, "s", 1 / 2)
    for name in "gecko", "speedscope", "html":
        export_s = cost(sandbox, profctl, "convert", "large.msgpack", "-o", f"large.{name}")[0]
        bench.figure(f"{samples:,} samples, to {name}", export_s, "s")
    return view_s


def measure_tracks(bench):
    """On the page that measure_timeline left."""
    with chromium() as driver:
        page = Page(driver, bench.sandbox.directory / "large.html")
        bench.figure(f"page of {TIMED_THREADS:,} tracks: opening", page.open_ms, "ms", 2000)
        scroll_ms = max(page.cost_ms(f"app.tracks.scroller.scrollTop = {top}")
                        for top in range(3000, 60_001, 3000))
        bench.figure("  slowest of 20 scrolls", scroll_ms, "ms", 50)
        bench.figure("  going to the burst",
                     page.cost_ms("app.tracks.zoomTo(app.chronicle.incidents[0])"), "ms", 200)


def run(bench):
    small, large = (compare(bench, round(stacks * bench.scale)) for stacks in SIZES)
    bench.figure("CPU for 10 times the stacks", large / small, "times", 15)
    measure_page(bench)
    small, large = (measure_timeline(bench, round(samples * bench.scale))
                    for samples in (TIMED_SAMPLES / 10, TIMED_SAMPLES))
    bench.figure("CPU for 10 times the samples", large / small, "times", 15)
    measure_tracks(bench)
