"""What macOS's sockets do in a way of their own."""

import collections
import errno
import os
import socket

import pytest

from onecopy._os import sockets
from systems import needs_posix


@needs_posix("descriptors in messages")
def test_macos_lack_of_descriptors_gives_the_error_that_linux_gives(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMSGSIZE, "Message too long")

    monkeypatch.setattr(socket.socket, "recvmsg", refuse)
    ours, theirs = sockets.socket_pair()
    os.close(theirs)
    end = sockets.LocalSocket(ours)
    with pytest.raises(OSError, match="raise `ulimit -n`") as raised:
        end.receive(collections.deque(), wait=True)
    end.close()
    assert raised.value.errno == errno.EMFILE
