import contextlib
import gzip
import os
import signal

import pytest

from children import finish, start_python, wait_until
from systems import needs_posix, needs_signals

OPEN = "import sys; from onecopy._store.json_import import open_json; print(len(open_json(sys.argv[1]).root))"


@pytest.fixture
def slow_file(tmp_path):
    """Small on disk, and seconds long to import."""
    path = tmp_path / "[bold]slow.json.gz"
    spaces = gzip.compress((" " * 100_000 + "1,").encode("utf-16-le") * 100)
    path.write_bytes(
        gzip.compress("[".encode("utf-16")) + spaces * 40 + gzip.compress("1]".encode("utf-16-le"))
    )
    return path


@needs_posix("pseudo-terminals")
def test_progress_shows_on_a_terminal_once_per_machine(slow_file):
    terminals = [os.openpty() for _ in range(3)]
    processes = [
        start_python(OPEN, slow_file, stderr=screen, env={"TERM": "xterm"}) for _, screen in terminals
    ]
    shown = []
    for keyboard, screen in terminals:
        os.close(screen)
        os.set_blocking(keyboard, False)
        shown.append(b"")

    def all_done():
        for i, (keyboard, _) in enumerate(terminals):
            with contextlib.suppress(OSError):
                shown[i] += os.read(keyboard, 1 << 16)
        return all(process.poll() is not None for process in processes)

    wait_until(all_done)
    assert [finish(process) for process in processes] == ["4001"] * 3
    assert sorted(b"Importing [bold]slow.json.gz" in text for text in shown) == [False, False, True]


@needs_signals
def test_ctrl_c_stops_an_import_and_leaves_no_store(slow_file, cache):
    process = start_python(OPEN, slow_file)
    wait_until(
        lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1 and list(cache.root.glob("*.unfinished"))
    )
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[1].strip().endswith("KeyboardInterrupt")
    assert {path.suffix for path in cache.root.iterdir()} <= {".lock", ".stamp"}
