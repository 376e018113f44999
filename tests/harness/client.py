"""The control protocol, for tests that need more speed or precision than profctl gives."""

import socket

import msgpack

from harness import procfs


class Client:
    """Raises ConnectionError once the daemon is gone."""

    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(procfs.PATIENCE_S)
        self._socket.connect(str(path))
        self._replies = msgpack.Unpacker()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def send(self, command, **arguments):
        self._socket.sendall(msgpack.packb({"command": command, **arguments}))

    def request(self, command, **arguments):
        self.send(command, **arguments)
        while (reply := next(self._replies, None)) is None:
            data = self._socket.recv(65536)
            if not data:
                raise ConnectionResetError("the daemon hung up")
            self._replies.feed(data)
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
