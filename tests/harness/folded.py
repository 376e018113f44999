"""Weighted stacks, as folded output holds them."""

from collections import Counter

UNSAMPLED = "[unsampled]"
TRUNCATED = "[truncated]"


class Folded:
    """`stacks` maps each tuple of names, outermost first, to its weight."""

    def __init__(self, text=""):
        self.stacks = Counter()
        for line in text.splitlines():
            path, _, count = line.rpartition(" ")
            self.stacks[tuple(path.split(";"))] += int(count)

    def weight(self, matches):
        return sum(weight for stack, weight in self.stacks.items() if matches(stack))

    @property
    def total(self):
        return sum(self.stacks.values())

    @property
    def sampled(self):
        return self.total - self.through(UNSAMPLED)

    def through(self, *names):
        """The weight of the stacks that hold all these functions."""
        return self.weight(lambda stack: all(name in stack for name in names))

    def leaf(self, name):
        return self.weight(lambda stack: stack[-1] == name)

    def __repr__(self):
        return "\n".join(f"{';'.join(stack)[-300:]} {weight:g}"
                         for stack, weight in self.stacks.most_common(12))
