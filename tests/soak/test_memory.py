"""With 2,000 threads, and over 20 minutes of unique stacks, the daemon's memory levels off and
the totals add up."""

from harness import procfs
from harness.accounts import assert_adds_up, lost_ns

MIB = 1 << 20


def test_threads(sandbox, daemon, scaled, record_property):
    workload = sandbox.workload("crowd", scaled(2000), 20)
    sandbox.profd("attach", workload.pid)
    start_s = procfs.cpu_seconds(workload.pid)
    resident = []
    for _ in range(6):
        workload.step("done")
        resident.append(procfs.size_bytes(daemon.pid, "RssAnon"))
    kernel_s = procfs.cpu_seconds(workload.pid) - start_s
    sandbox.profctl("stop")
    workload.finish()

    stacks = assert_adds_up(sandbox, workload.pid, kernel_s)
    record_property("threads", scaled(2000))
    record_property("sampled", f"{stacks.sampled / stacks.total:.1%}")
    record_property("MiB", [round(size / MIB, 1) for size in resident])
    assert stacks.through("work") >= 0.7 * stacks.total
    assert resident[-1] - resident[2] <= 4 * MIB


def test_unique_stacks(sandbox, scaled, record_property):
    cap_bytes = max(scaled(64), 2) * MIB
    daemon = sandbox.serve("--max-memory", cap_bytes)
    workload = sandbox.workload("unique_stacks", 200)
    sandbox.attach(workload)
    base_bytes = procfs.size_bytes(daemon.pid, "RssAnon")
    growth = []
    for _ in range(4):
        workload.run_for(scaled(20 * 60) / 4)
        growth.append(procfs.size_bytes(daemon.pid, "RssAnon") - base_bytes)
    sandbox.profctl("stop")
    workload.finish()

    record_property("cap MiB", cap_bytes // MIB)
    record_property("growth MiB", [round(size / MIB, 1) for size in growth])
    assert lost_ns(sandbox.ledger(workload.pid), "truncated", "memory") > 0
    # The allocator's own overhead is not under the cap.
    assert max(growth) <= 1.25 * cap_bytes + 2 * MIB
    assert growth[-1] - growth[1] <= 0.1 * cap_bytes + MIB
    stacks = assert_adds_up(sandbox, workload.pid)
    assert stacks.sampled >= 0.98 * stacks.total
