"""merge and diff."""

import json
import random
from collections import Counter

import pytest

from harness import profiles
from harness.profiles import PERIOD_NS, Builder, costs_of, flat, report, save_folded
from harness.stories import Story, ns


def pair(sandbox, before, after):
    paths = []
    for name, counts in ("before", before), ("after", after):
        builder = Builder()
        for function, count in counts.items():
            builder.add(["main", function], count)
        builder.tables["modules"]["path"][0] = f"/build/{name}/libwork.so"
        paths.append(builder.save(sandbox.directory / name))
    return paths


def changes(sandbox, paths, *options):
    rows = json.loads(sandbox.profctl("diff", *paths, "--json", *options).stdout)["functions"]
    return {row["name"]: row["self"]["change"] / PERIOD_NS
            for row in rows if row["self"]["significant"]}


def test_merge_adds_stacks_and_ledgers(sandbox):
    first = profiles.server().save(sandbox.directory / "a")
    second = Builder(host="there").add(["main", "scan"], 40, pid=7).save(sandbox.directory / "b")
    sandbox.profctl("merge", first, second, first, "-o", "all")
    assert flat(sandbox, "all")["scan"] == (1160, 1160)
    ledger = report(sandbox, "all", "flat")["ledger"]
    assert (ledger["kernel_ns"], ledger["unsampled_ns"]) == (2040 * PERIOD_NS, 72 * PERIOD_NS)
    assert flat(sandbox, "all", "--pid", "7") == flat(sandbox, second)


def recorded_at(sandbox, name, start_s):
    """Ten seconds, of which the fifth is spent in `name`, by a thread that ends then."""
    story = Story(start_unix_ns=(profiles.START_UNIX_S + start_s) * 10**9)
    story.run([name], 4, 250)
    story.mark(name, 4.5)
    story.details = {100: {"exit_ns": ns(5)}}
    return story.save(sandbox.directory / name)


@pytest.mark.parametrize("later_s", [3, 11])
def test_merge_keeps_the_clock_of_recordings_that_overlap_or_follow(sandbox, later_s):
    paths = recorded_at(sandbox, "late", later_s), recorded_at(sandbox, "early", 0)
    sandbox.profctl("merge", *paths, "-o", "all")
    merged = sandbox.saved_snapshot("all")
    assert merged["recording"]["duration_ns"] == ns(later_s + 10)
    assert merged["markers"]["time_ns"] == [ns(later_s + 4.5), ns(4.5)]
    assert merged["threads"]["exit_ns"] == [ns(later_s + 5), ns(5)]
    assert flat(sandbox, "all", "--until", "+6s") == {"early": (250, 250)}
    assert flat(sandbox, "all", "--since", f"@{profiles.START_UNIX_S + later_s + 4}") == \
        {"late": (250, 250)}


@pytest.mark.parametrize("reason", ["lie apart", "have none"])
def test_merge_says_why_it_drops_timestamps(sandbox, reason):
    other = recorded_at(sandbox, "late", 3600) if reason == "lie apart" else \
        Builder().add(["late"], 250).save(sandbox.directory / "late")
    sandbox.profctl("merge", recorded_at(sandbox, "early", 0), other, "-o", "all")
    merged = sandbox.saved_snapshot("all")
    assert merged["recording"]["duration_ns"] == ns(20) and reason in merged["notes"]["text"][0]
    assert not merged["samples"]["node"] and not any(merged["threads"]["exit_ns"])
    assert flat(sandbox, "all") == {"early": (250, 250), "late": (250, 250)}


@pytest.mark.parametrize("order", [1, -1])
def test_a_sum_of_rates_names_them_and_keeps_each_samples_weight(sandbox, order):
    slow = Builder().add(["slow"], 1000, at_s=0).save(sandbox.directory / "slow")
    fast = Builder(period_ns=PERIOD_NS * 2 // 3).save(sandbox.directory / "fast")
    sandbox.profctl("merge", *[slow, fast][::order], "-o", "all")
    assert "250 Hz achieved of 250 to 375 Hz" in sandbox.profctl("report", "all").stdout
    assert flat(sandbox, "all", "--until", "+2s")["slow"][0] == pytest.approx(500, abs=1)


def test_merge_does_not_add_one_files_waits_to_anothers_cpu_time(sandbox):
    waiting = Story(mode="wall")
    waiting.run(["work"], 0, 10)
    waiting.wait(["sleep"], 1, 9)
    paths = waiting.save(sandbox.directory / "wall"), recorded_at(sandbox, "busy", 0)
    assert sandbox.profctl("merge", *paths, "--format", "folded").stdout == "busy 250\nwork 10\n"
    sandbox.profctl("merge", *paths, "-o", "all")
    assert "Only some of these recordings have wall time" in sandbox.profctl("report", "all").stdout


def test_merge_of_folded_files_is_their_sum(sandbox):
    parts = [profiles.random_stacks(1), Counter({("f1", "half"): 0.5}), profiles.random_stacks(2)]
    paths = [save_folded(sandbox.directory / f"{i}", part) for i, part in enumerate(parts)]
    sandbox.profctl("merge", *paths, "-o", "all")
    assert flat(sandbox, "all", step=1) == costs_of(sum(parts, Counter()))


@pytest.mark.parametrize("command", ["merge", "diff"])
def test_counts_and_time_do_not_mix_without_a_rate(sandbox, command):
    paths = (profiles.server().save(sandbox.directory / "a"),
             save_folded(sandbox.directory / "b", {("main",): 1}))
    result = sandbox.profctl(command, *paths, "-o", "out", check=False)
    assert result.returncode == 1 and "--rate" in result.stderr
    sandbox.profctl(command, *paths, "--rate", "250", "-o", "out")


def test_callers_that_repeat_a_change_are_left_out_unless_they_are_new(sandbox):
    outer = ["start", "main", "serve"]
    before = Builder().add(outer + ["parse"], 500).add(outer + ["reply"], 500)
    after = Builder().add(outer + ["parse"], 500).add(outer + ["reply"], 500)
    after.add(outer + ["validate", "match"], 900)
    text = sandbox.profctl("diff", before.save(sandbox.directory / "a"),
                           after.save(sandbox.directory / "b")).stdout
    rows = [line.split()[-1] for line in text.split("by total")[1].splitlines() if "%" in line]
    assert sorted(rows) == ["match", "serve", "validate"] and "Left out: 2 callers" in text


def test_wall_time_and_cpu_time_are_compared_by_the_metric_that_is_advised(sandbox):
    paths = [Builder(mode=mode).add(["main"], 100).save(sandbox.directory / mode)
             for mode in ("cpu", "wall")]
    assert "--metric cpu" in sandbox.profctl("diff", *paths, check=False).stderr
    assert "400 ms to 400 ms" in sandbox.profctl("diff", *paths, "--metric", "cpu").stdout


@pytest.mark.parametrize("periods, options, advised", [
    (2400, [], True), (2400, ["--per", "10,30"], False), (200, [], False)])
def test_a_busy_server_is_to_be_compared_by_request(sandbox, periods, options, advised):
    paths = pair(sandbox, {"scan": periods}, {"seek": periods})
    assert ("busy server" in sandbox.profctl("diff", *paths, *options).stdout) == advised


def test_changes_stand_out_from_noise(sandbox):
    paths = pair(sandbox, {"grew": 500, "same": 900, "gone": 200},
                 {"new": 300, "same": 930, "grew": 900})
    assert changes(sandbox, paths) == {"grew": 400, "new": 300, "gone": -200}
    text = sandbox.profctl("diff", *paths).stdout
    assert "+1.60 s" in text and "31.2%  42.3%  grew" in text and "same" not in text
    assert changes(sandbox, paths, "--exclude", "new") == {"grew": 400, "main": 300, "gone": -200}


def test_two_draws_from_one_program_rarely_differ(sandbox):
    generator = random.Random(1)
    names, weights = [f"f{i}" for i in range(300)], [1 / (i + 1) for i in range(300)]
    alarms = sum(bool(changes(sandbox, pair(
        sandbox, *(Counter(generator.choices(names, weights, k=5000)) for _ in range(2)))))
        for _ in range(20))
    assert alarms <= 1


def test_per_shows_what_shares_hide(sandbox):
    paths = pair(sandbox, {"a": 600, "b": 400}, {"a": 600, "b": 400})
    assert changes(sandbox, paths) == {}
    assert changes(sandbox, paths, "--per", "100,500") == pytest.approx({"a": -4.8, "b": -3.2})


@pytest.mark.parametrize("before, after, options, status", [
    ({"f": 2000}, {"f": 2050}, (), 0), ({"f": 2000}, {"f": 3000}, (), 3),
    ({"f": 2000}, {"f": 3000}, ("--per", "2,3"), 0), ({"f": 20}, {"f": 26}, (), 4),
    ({"f": 2}, {"f": 1}, (), 4), ({"f": 2000}, {"g": 2000}, (), 1),
    ({"g": 2000}, {"f": 2000}, (), 1), ({"f": 2000}, {"f": 0, "g": 9}, (), 1),
    ({"f": 1}, {"f": 1}, ("--per", "0,1"), 2)])
def test_the_gate_has_a_status_for_each_outcome(sandbox, before, after, options, status):
    result = sandbox.profctl("diff", *pair(sandbox, before, after), "--focus", "f",
                             "--fail-above", "20%", *options, check=False)
    assert result.returncode == status and bool(result.stderr) == bool(status)


@pytest.mark.parametrize("loss", [["[unsampled]"], ["[truncated]", "leaf"]])
@pytest.mark.parametrize("lost_before, lost_after, seen_after, status", [
    (0, 6000, 2000, 4), (6000, 0, 4000, 4), (6000, 6000, 2000, 0), (6000, 12000, 4000, 3)])
def test_lost_stacks_neither_pass_nor_fail_the_gate(sandbox, loss, lost_before, lost_after,
                                                    seen_after, status):
    paths = [Builder().add(["main", "f"], seen).add(["main"], 10).add(loss, lost)
             .save(sandbox.directory / name)
             for name, seen, lost in (("a", 2000, lost_before), ("b", seen_after, lost_after))]
    result = sandbox.profctl("diff", *paths, "--focus", "f", "--fail-above", "20%", check=False)
    assert result.returncode == status
    assert status != 4 or "misses more on one side" in result.stdout


def test_periods_from_perf_are_not_taken_for_samples(sandbox):
    def folded(name, extra, jitter=0):
        return save_folded(sandbox.directory / name, {
            ("main", f"f{i}"): (5 + i + extra) * 10101010 + i * jitter for i in range(30)})
    assert changes(sandbox, [folded("a", 0), folded("b", 1)]) == {}
    assert "is estimated" in sandbox.profctl("diff", folded("c", 0, 1), folded("d", 1, 1)).stdout


@pytest.mark.parametrize("period", [3_000, 750_000])
def test_periods_that_vary_give_no_false_changes_and_keep_true_ones(sandbox, period):
    def folded(seed, slow=0):
        generator, stacks = random.Random(seed), Counter()
        names = generator.choices(range(400), [1 / rank for rank in range(1, 401)], k=3000)
        for index, name in enumerate(names + [7] * slow):
            stacks["main", f"f{name}"] += min(round(period * generator.uniform(0.7, 1.3)), 9**index)
        return save_folded(sandbox.directory / f"p{seed}", stacks)
    for seed in range(1, 6):
        assert changes(sandbox, [folded(0), folded(seed)]) == {}
    assert set(changes(sandbox, [folded(0), folded(1, slow=300)])) - {"main"} == {"f7"}
