"""The control protocol, for tests that need more speed or precision than profctl gives."""

from harness import procfs
from harness.wire import Wire


class Client:
    """Raises ConnectionError once the daemon is gone."""

    def __init__(self, path):
        self._wire = Wire(path)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wire.socket.close()

    def send(self, command, **arguments):
        self._wire.send({"command": command, **arguments})

    def request(self, command, **arguments):
        self.send(command, **arguments)
        reply = self._wire.receive()
        if reply is None:
            raise ConnectionResetError("the daemon hung up")
        assert "error" not in reply, f"{command}: {reply}"
        return reply

    def status(self, pid):
        """The target's entry, as in `profctl status --json`."""
        return [target for target in self.request("status")["targets"] if target["pid"] == pid][-1]

    def wait_for_samples(self, pid, count):
        """Waits until the recording has that many in all."""
        ledger = {}

        def reached():
            ledger.update(self.status(pid)["recording"])
            assert ledger["running"] or ledger["sample_count"] >= count, "the recording has ended"
            return ledger["sample_count"] >= count

        try:
            procfs.wait_until(reached, f"{count} samples of {pid}")
        except AssertionError as error:
            raise AssertionError(f"{error}: {ledger}") from None

    def cycle(self, pid, samples, **sampling):
        """Attaches, takes that many samples, detaches, and discards them."""
        self.request("attach", pid=pid, **sampling)
        self.wait_for_samples(pid, samples)
        self.request("detach", pid=pid)
        self.request("reset", pid=pid)
