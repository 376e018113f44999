"""profctl on a terminal of a given width."""

import fcntl
import os
import pty
import re
import struct
import termios

import pytest


def on_terminal(sandbox, columns, *arguments, **env):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = sandbox.spawn(sandbox.program("profctl"), *arguments, stdout=follower,
                            stderr=follower, env={"TERM": "xterm", **env})
    os.close(follower)
    output = b""
    with open(leader, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            output += terminal.read(65536)
    return process.wait(), output.decode()


def assert_fits(sandbox, columns, *arguments):
    """No line is too long, and no name has acted on the terminal."""
    status, text = on_terminal(sandbox, columns, *arguments)
    assert status == 0 and "\x1b[1m" in text
    for line in re.sub(r"\x1b\[\d+m", "", text).split("\r\n"):
        assert len(line) <= columns and line.replace("\uffff", "").isprintable(), line
