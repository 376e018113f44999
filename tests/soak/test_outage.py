"""A back end that is down for a minute, across a restart of the daemon."""

import time

from harness.fleet import Fleet, assert_outage_loses_nothing
from harness.pyroscope import Pyroscope


def test_every_window_arrives_once(sandbox, scaled, record_property):
    fleet = Fleet(sandbox)

    def half_the_outage():
        time.sleep(scaled(30_000) / 1000)
        fleet.wait_for_windows("web", 1)

    with Pyroscope() as server:
        record_property("windows", assert_outage_loses_nothing(fleet, server, half_the_outage))
