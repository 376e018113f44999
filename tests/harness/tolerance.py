"""How far a sampled figure may stray by chance."""

import math

import pytest

from harness.procfs import SLOWDOWN

# A correct result lies further out about once in 100,000 checks.
SIGMAS = 4.5
# How much more time an emulator, which stalls, may lose or misplace. On real hardware it is 1.
SLACK = math.sqrt(SLOWDOWN)


def nearly_all(share):
    """The share that must be reached here, where real hardware must reach `share`."""
    return 1 - (1 - share) * SLACK


def fewer(count):
    """As many repetitions as take about as long here as `count` do on real hardware."""
    return math.ceil(count / SLOWDOWN)


def needs_real_speed(reason):
    """Marks a test whose situation does not arise under emulation."""
    return pytest.mark.skipif(SLOWDOWN > 1, reason=f"under emulation, {reason}")


def binomial_tolerance(share, samples):
    """The largest believable error in a share that was estimated from that many samples."""
    samples /= SLOWDOWN  # an emulator stalls, so that a few samples carry much of the weight
    return SIGMAS * math.sqrt(share * (1 - share) / samples) + 1 / samples


def assert_share(part, whole, expected, samples=None):
    """`samples` is the number of independent samples, if `whole` is not."""
    assert whole > 0, "nothing was sampled"
    tolerance = binomial_tolerance(expected, samples or whole)
    assert abs(part / whole - expected) <= tolerance, \
        f"{part:g} of {whole:g} is {part / whole:.3f}, not {expected:.3f} ± {tolerance:.3f}"


def assert_sixty_thirty_ten(stacks, samples=None):
    """For the stacks of the workload `shares`."""
    for function, share in (("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)):
        assert_share(stacks.through(function), stacks.sampled, share, samples)
