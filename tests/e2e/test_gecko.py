"""What the Firefox Profiler's command-line tool finds of threads, markers and counters."""

from harness import stories
from harness.consumers import firefox_profiler, gecko_threads
from harness.stories import MIB


def export(sandbox, story):
    sandbox.profctl("convert", story.save(sandbox.directory / "p"), "-o", "gecko.json")
    return sandbox.directory / "gecko.json"


def stack_of(ask, marker):
    frames = ask("marker", "stack", marker["handle"])["stack"]["frames"]
    return [frame["name"].split("!")[-1] for frame in frames]


def test_everything_of_a_wall_recording_is_there(sandbox):
    path = export(sandbox, stories.event_loop())
    with firefox_profiler(sandbox, path) as ask:
        threads = ask("thread", "list")["threads"]
        assert [(row["name"], row["pid"], row["tid"]) for row in threads] == \
            [("GeckoMain", "100", 100), ("worker (101)", "100", 101), ("GeckoMain", "200", 200)]
        assert sorted((row["pid"], row["name"], row["stats"][0]["value"])
                      for row in ask("counter", "list")["counters"]) == \
            [("100", "RSS", 90 * MIB), ("100", "USS", 90 * MIB), ("200", "RSS", 2 * MIB),
             ("200", "USS", 0)]

        ask("thread", "select", threads[0]["threadHandle"])
        kinds = {row["markerName"]: row for row in ask("thread", "markers")["byType"]}
        assert {name: row["count"] for name, row in kinds.items()} == {
            "request": 122, "decode": 121, "tenant=a": 122, "endpoint=/login": 25,
            "endpoint=/search": 97, "stall": 1, "Jank": 1, "Burst: compact": 1, "deploy": 1}
        stall, = kinds["stall"]["topMarkers"]
        assert (stall["start"], stall["duration"]) == (4000, 320)
        assert kinds["Jank"]["durationStats"]["max"] == 320  # which it derives from the samples
        assert stack_of(ask, stall) == ["compact", "serve", "main"]

        ask("thread", "select", "t-0,t-1")
        assert {row["name"]: row["samples"]
                for row in ask("thread", "samples")["categoryBreakdown"]["categories"]} == \
            {"User": 1435, "Blocked": 1815, "Runnable": 250}
        life = ask("thread", "info", "--thread", threads[1]["threadHandle"])
        assert (life["createdAt"], life["endedAt"]) == (2000, 6000)
        flush = ask("profile", "markers", "--search", "flush")["markers"][-1]
        assert (flush["start"], stack_of(ask, flush)) == (5500, ["write_out", "finish", "start"])


def test_a_thousand_sleepers_stay_a_small_file(sandbox):
    path = export(sandbox, stories.sleepers(1000, 60))
    assert path.stat().st_size < 10 << 20
    busy, *sleepers = gecko_threads(path)
    assert len(busy["samples"]["data"]) == 60 * 250 and len(sleepers) == 1000
    assert sleepers[0]["name"] == "sleeper (1000), 124 ms a sample"
    times = [row[1] for row in sleepers[0]["samples"]["data"]]
    assert times[0] == 0 and 59_800 < times[-1] < 60_000
