"""The markers and labels of a snapshot, as plain values."""

from collections import namedtuple

Marker = namedtuple("Marker", "name kind time_ns duration_ns thread stack")
Sample = namedtuple("Sample", "time_ns thread stack labels periods")


class Annotations:
    def __init__(self, snapshot):
        self.snapshot = snapshot
        self.period_ns = snapshot["recording"]["period_ns"]
        self.notes = "\n".join(snapshot["notes"]["text"])

    def rows(self, table):
        columns = self.snapshot[table]
        return [dict(zip(columns, values)) for values in zip(*columns.values())]

    def stack(self, node):
        """Function names, leaf first."""
        nodes, frames = self.snapshot["nodes"], self.snapshot["frames"]
        names = []
        while node is not None:
            frame = nodes["frame"][node]
            while frame is not None:
                names.append(self.snapshot["functions"]["name"][frames["function"][frame]])
                frame = frames["inlined_into"][frame]
            node = nodes["parent"][node]
        return names

    def labels(self, link):
        table, found = self.snapshot["labels"], {}
        while link is not None:
            assert table["key"][link] not in found
            found[table["key"][link]] = table["value"][link]
            link = table["rest"][link]
        return found

    def markers(self, **wanted):
        """Those with the given fields, in the order of their times."""
        threads = self.rows("threads")
        return sorted(
            (Marker(row["name"], row["kind"], row["time_ns"], row["duration_ns"],
                    None if row["thread"] is None else threads[row["thread"]],
                    self.stack(row["node"]))
             for row in self.rows("markers") if wanted.items() <= row.items()),
            key=lambda marker: marker.time_ns)

    def names(self):
        return [marker.name for marker in self.markers()]

    def samples(self):
        threads = self.rows("threads")
        return [Sample(row["time_ns"], threads[self.snapshot["nodes"]["thread"][row["node"]]],
                       self.stack(row["node"]), self.labels(row["labels"]), row["periods"])
                for row in self.rows("samples")]
