"""Raw messages on the control socket, for tests of the protocol itself."""

import socket

import msgpack

from harness import procfs


class Wire:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(procfs.PATIENCE_S)
        self.socket.connect(str(path))
        self._messages = msgpack.Unpacker()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, message):
        """Bytes go as they are."""
        self.socket.sendall(message if isinstance(message, bytes) else msgpack.packb(message))

    def receive(self):
        """The next message, or None once the daemon has hung up."""
        while (message := next(self._messages, None)) is None:
            try:
                data = self.socket.recv(65536)
            except ConnectionResetError:
                return None
            if not data:
                return None
            self._messages.feed(data)
        return message

    def ask(self, message):
        self.send(message)
        return self.receive()

    def receive_snapshot(self):
        """The chunks, and the reply that follows them."""
        chunks = []
        while "chunk" in ((message := self.receive()) or {}):
            chunks.append(message["chunk"])
        return chunks, message

    def wait_for_data(self):
        self.socket.recv(1, socket.MSG_PEEK)
