"""Each export, read by the tool that it is meant for."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import heap, profiles, stories
from harness.consumers import CONSUMERS, firefox_profiler, gecko_threads
from harness.folded import Folded
from harness.profiles import PERIOD_NS, costs_of, flat, report, sample_file

WITH_WAITS = [profiles.server, profiles.hostile, stories.event_loop, stories.hostile]


@pytest.fixture(params=[profiles.server, profiles.hostile])
def source(request, sandbox):
    return request.param().save(sandbox.directory / "source.msgpack")


def export(sandbox, source, name, *options):
    sandbox.profctl("convert", source, "-o", name, *options)
    return sandbox.directory / name


def go_pprof(sandbox, path, *options):
    return sandbox.run("go", "tool", "pprof", "-symbolize=none", *options, path).stdout


def go_costs(sandbox, path, *options, unit="ns"):
    text = go_pprof(sandbox, path, "-top", f"-unit={unit}", "-nodefraction=0", "-nodecount=9999",
                    *options)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*?)(?: \(.*inline\))?$", text,
                      re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def firefox_functions(sandbox, path):
    with firefox_profiler(sandbox, path) as ask:
        threads = ask("thread", "list", "--limit", "99")["threads"]
        ask("thread", "select", ",".join(thread["threadHandle"] for thread in threads))
        return ask("thread", "functions", "--limit", "99")["functions"]


def speedscope_costs(path, unit):
    document = json.loads(path.read_text())
    schema = CONSUMERS / "speedscope/dist/release/file-format-schema.json"
    jsonschema.validate(document, json.loads(schema.read_text()))
    names, stacks = [frame["name"] for frame in document["shared"]["frames"]], Counter()
    for profile in document["profiles"]:
        assert sum(profile["weights"]) == profile["endValue"] and profile["unit"] == unit
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
            stacks[tuple(names[index] for index in stack)] += weight
    return costs_of(stacks)


def test_go_agrees_on_our_pprof(sandbox):
    source = profiles.server().save(sandbox.directory / "p")
    path = export(sandbox, source, "cpu.pb.gz")
    assert go_costs(sandbox, path) == flat(sandbox, source, step=1)
    assert "worker" in go_pprof(sandbox, path, "-tags")
    assert "sampled of 4.00 s" in go_pprof(sandbox, path, "-comments")


@pytest.mark.parametrize("name", ["go-sample.pb.gz", "go-simple.pb.gz"])
def test_we_agree_on_gos_pprof(sandbox, name):
    assert flat(sandbox, sample_file(name), step=1) == go_costs(sandbox, sample_file(name))


def protobuf_fields(data):
    """Each field's values, by number. Nested messages stay bytes."""
    fields, position = {}, 0

    def varint():
        nonlocal position
        value = shift = 0
        while True:
            byte, position = data[position], position + 1
            value, shift = value | (byte & 127) << shift, shift + 7
            if byte < 128:
                return value

    while position < len(data):
        tag, value = varint(), varint()
        if tag & 7 == 2:
            value, position = data[position:position + value], position + value
        fields.setdefault(tag >> 3, []).append(value)
    return fields


def test_pprof_keeps_the_rules_that_go_does_not_check(sandbox, source):
    path = export(sandbox, source, "cpu.pb.gz")
    go_pprof(sandbox, path, "-raw")
    profile = protobuf_fields(sandbox.run("gzip", "-dc", path, text=False).stdout)
    strings = [text.decode() for text in profile[6]]
    types, mappings, locations, functions = (
        [protobuf_fields(row) for row in profile[field]] for field in (1, 3, 4, 5))
    assert [(strings[row[1][0]], strings[row[2][0]]) for row in types] == \
        [("samples", "count"), ("cpu", "nanoseconds")]
    for table in mappings, locations, functions:
        assert [row[1][0] for row in table] == list(range(1, len(table) + 1))
    assert strings[mappings[0][5][0]] == "/bin/server"
    for location in filter(lambda row: 2 in row, locations):
        mapping = mappings[location[2][0] - 1]
        assert mapping.get(2, [0])[0] <= location[3][0] < mapping[3][0] and mapping[7] == [1]


def test_pprof_comes_back_with_its_threads(sandbox, source):
    path = export(sandbox, source, "cpu.pb.gz")
    assert flat(sandbox, path) == flat(sandbox, source)
    assert flat(sandbox, path, "--metric", "samples", step=1) == flat(sandbox, source)
    assert flat(sandbox, path, "--thread", "101") == flat(sandbox, source, "--thread", "101")


@pytest.mark.parametrize("selection", [(), ("--focus", "start_thread")])
def test_go_agrees_on_the_heap(sandbox, selection):
    source = heap.record_leak(sandbox)
    path = export(sandbox, source, "heap.pb.gz", "--metric", "heap-live", *selection)
    for index, metric in ("", "heap-live"), ("alloc_space", "heap-allocated"):
        assert go_costs(sandbox, path, f"-sample_index={index}", unit="B") == \
            flat(sandbox, source, "--metric", metric, *selection, step=1)
    blocks = go_costs(sandbox, path, "-sample_index=inuse_objects", unit="count")["leak"][0]
    assert blocks == heap.LEAK_BYTES // heap.LEAK_BLOCK_BYTES // (2 if selection else 1)


@pytest.mark.parametrize("metric", ["heap-live", "heap-allocated"])
def test_the_other_consumers_agree_on_the_heap(sandbox, metric):
    source = heap.record_leak(sandbox)
    ours = flat(sandbox, source, "--metric", metric, step=1)
    assert speedscope_costs(export(sandbox, source, "p.speedscope.json", "--metric", metric),
                            "bytes") == ours
    rows = firefox_functions(sandbox, export(sandbox, source, "gecko.json", "--metric", metric))
    samples = {row["name"]: row["totalSamples"] for row in rows}
    for name in "leak", "work", "main":  # it counts samples, each of the mean
        assert samples[name] == pytest.approx(ours[name][1] / heap.DEFAULT_INTERVAL, rel=0.05)


@pytest.mark.parametrize("builder", WITH_WAITS)
def test_the_firefox_profiler_agrees(sandbox, builder):
    source = builder().save(sandbox.directory / "p")
    path = export(sandbox, source, "gecko.json")
    rows = firefox_functions(sandbox, path)
    ours = flat(sandbox, source)
    assert sorted((row["selfSamples"], row["totalSamples"]) for row in rows) == \
        sorted(ours.values())
    assert {row["name"]: row["totalSamples"] for row in rows}["main"] == ours["main"][1]
    for thread in gecko_threads(path):
        times = [row[1] for row in thread["samples"]["data"]]
        assert times == sorted(times)
        assert all(prefix is None or prefix < index
                   for index, (prefix, _) in enumerate(thread["stackTable"]["data"]))


@pytest.mark.parametrize("builder", WITH_WAITS)
def test_speedscope_has_its_schema_and_our_figures(sandbox, builder):
    source = builder().save(sandbox.directory / "p")
    path = export(sandbox, source, "p.speedscope.json")
    assert speedscope_costs(path, "nanoseconds") == flat(sandbox, source, step=1)


def test_folded_is_one_plain_line_a_stack(sandbox, source):
    path = export(sandbox, source, "p.folded")
    for line in path.read_text().split("\n")[:-1]:
        assert re.fullmatch(r"[^#\x00-\x1f][^\x00-\x1f]* \d+", line)
        assert not re.search(r" \d+ \d+$", line)
    assert sorted(costs_of(Folded(path.read_text()).stacks).values()) == \
        sorted(flat(sandbox, source).values()) == sorted(flat(sandbox, path, step=1).values())


def test_fractions_are_rounded_so_that_the_total_stands(sandbox):
    text = "".join(f"f{index};read_[k] 0.4\n" for index in range(100))
    stacks = Folded(sandbox.profctl("convert", "-", "--format", "folded", input=text).stdout)
    assert stacks.total == stacks.leaf("read_[k]") == 40


def test_svg_is_well_formed_and_to_scale(sandbox, source):
    image = ElementTree.parse(export(sandbox, source, "p.SVG")).getroot()
    assert {node.tag.split("}")[1] for node in image.iter()} == \
        {"svg", "g", "title", "rect", "text"}
    width = sum(float(box[1].get("width")) + 0.5 for box in image.findall("{*}g")
                if box[0].text.startswith("main ("))
    share = flat(sandbox, source)["main"][1] * PERIOD_NS / report(sandbox, source, "flat")["total"]
    assert width == pytest.approx(1180 * share, abs=2)


def test_an_unknown_extension_is_pointed_out(sandbox):
    source = profiles.server().save(sandbox.directory / "p")
    assert ".png, so this is msgpack" in sandbox.profctl("convert", source, "-o", "a.png").stderr
    assert sandbox.profctl("convert", source, "-o", "a.msgpack").stderr == ""
