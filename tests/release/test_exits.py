"""A program ends with its own status, whatever its daemon threads are doing in the extension."""

import pytest

from children import run_python
from sample_coco import draw_coco

PROGRAM = """
    import itertools, sys, threading, time
    import onecopy
    from onecopy import _core, vision

    class Slow:
        def __reduce__(self):
            time.sleep(0.001)
            return int, ()

        def __del__(self):
            time.sleep(0.3)  # while Python shuts down, so that every thread comes for the GIL

    annotations, folder = sys.argv[1:]
    dataset, pixels = vision.Detection(annotations, folder), vision.decode(f"{folder}/0.png")
    started = threading.Event()

    def work():
        while True:
            started.set()
            %s

    threading.Thread(target=work, daemon=True).start()
    started.wait()
    time.sleep(0.1)
    sys.lingering = Slow()
"""


@pytest.mark.parametrize(
    "work",
    [
        "for _ in vision.Pipeline(dataset, [vision.Resize(900)], endless=True, output='numpy'): pass",
        "vision.resize(vision.decode(f'{folder}/0.png'), (900, 900))",
        "_core.hash_file(annotations.encode(), 1)",
        "onecopy.SharedList(time.sleep(0.001) for _ in itertools.count())",
        "onecopy.SharedList(itertools.repeat(Slow()))",
        "for _ in map(onecopy.SharedList([[pixels[0]] * 50]).__getitem__, itertools.repeat(0)): pass",
    ],
)
def test_daemon_thread_does_not_abort_the_exit(tmp_path, work):
    run_python(PROGRAM % work, draw_coco(tmp_path, 4), tmp_path)
