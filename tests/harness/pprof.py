"""Reads a pprof message without profd's code, and holds it to what Parca and Pyroscope demand."""

import gzip
from collections import defaultdict, namedtuple

from harness.folded import Folded

Sample = namedtuple("Sample", "stack depth values labels")


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _fields(data):
    fields, at = defaultdict(list), 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        assert tag & 7 in (0, 2), f"wire type {tag & 7}"
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        fields[tag >> 3].append(value)
    assert at == len(data), "the message is cut short"
    return fields


def _numbers(values):
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        at = 0
        while at < len(value):
            number, at = _varint(value, at)
            yield number


def _one(fields, number):
    assert len(fields[number]) <= 1, f"field {number} is repeated"
    return fields[number][0] if fields[number] else 0


def _table(rows):
    table = dict(enumerate(map(_fields, rows), 1))
    assert all(_one(row, 1) == place for place, row in table.items()), "ids are not 1..N in order"
    return table


class Pprof:
    """A sample's `stack` has the names outermost first, and `depth` counts its locations."""

    def __init__(self, data):
        data = gzip.decompress(data)
        top = _fields(data)
        self.size = len(data)
        self.strings = strings = [text.decode() for text in top[6]]
        assert strings[0] == ""
        self.types = [strings[_one(_fields(row), 1)] for row in top[1]]
        assert self.types and "-" not in "".join(self.types)
        self.time_ns, self.duration_ns, self.period = (_one(top, n) for n in (9, 10, 12))
        self.default_type = strings[_one(top, 14)]
        mappings, locations, functions = (_table(top[n]) for n in (3, 4, 5))
        self.files = [strings[_one(mapping, 5)] for mapping in mappings.values()]
        names = {}
        for place, location in locations.items():
            if _one(location, 2):
                mapping = mappings[_one(location, 2)]
                assert _one(mapping, 2) <= _one(location, 3) < _one(mapping, 3)
            names[place] = [strings[_one(functions[_one(_fields(line), 1)], 2)]
                            for line in location[4]]
        self.samples = []
        for sample in map(_fields, top[2]):
            places = list(_numbers(sample[1]))
            self.samples.append(Sample(
                tuple(name for place in places for name in names[place])[::-1], len(places),
                dict(zip(self.types, _numbers(sample[2]), strict=True)),
                {strings[_one(label, 1)]: strings[_one(label, 2)] or _one(label, 3)
                 for label in map(_fields, sample[3])}))

    def total(self, kind):
        return sum(sample.values[kind] for sample in self.samples)


def stacks_of(kind, *profiles):
    folded = Folded()
    for profile in profiles:
        for sample in profile.samples:
            folded.stacks[sample.stack] += sample.values[kind]
    return folded
