"""A program may end while native threads run its Python steps."""

from children import run_python
from sample_coco import draw_coco

PIPELINE = """
    from onecopy import vision
    dataset = vision.Detection(sys.argv[1], sys.argv[2])
    batches = iter(vision.Pipeline(dataset, [step], batch_size=1, endless=True, threads=3, output="numpy"))
"""


def test_exit_handler_from_before_the_import_still_gets_batches(tmp_path):
    code = f"""
    import atexit, sys
    atexit.register(lambda: print(len([next(batches) for _ in range(40)]), "batches"))
    step = lambda sample, rng: None
    {PIPELINE}
    """
    assert run_python(code, draw_coco(tmp_path, 5), tmp_path).endswith("40 batches")


def test_daemon_thread_never_takes_the_exit_for_a_bad_sample(tmp_path):
    # The slow step belongs to another pipeline, and keeps the exit waiting while the daemon reads on.
    code = f"""
    import os, sys, threading, time
    step = lambda sample, rng: None
    {PIPELINE}
    is_reading, is_slow = threading.Event(), threading.Event()

    def read():
        try:
            for _ in batches:
                is_reading.set()
        except Exception:
            os._exit(3)

    def slow_step(sample, rng):
        if sample.epoch == 1:
            is_slow.set()
            time.sleep(0.3)

    threading.Thread(target=read, daemon=True).start()
    is_reading.wait()
    slow = vision.Pipeline(dataset, [slow_step], batch_size=5, endless=True, threads=1, output="numpy")
    others = iter(slow)
    next(others)
    is_slow.wait()
    print("done")
    """
    assert run_python(code, draw_coco(tmp_path, 5), tmp_path).endswith("done")


def test_steps_go_on_after_the_exit_handlers_are_cleared(tmp_path):
    code = f"""
    import atexit, sys
    step = lambda sample, rng: None
    {PIPELINE}
    atexit._clear()  # as multiprocessing does in a forked child, from Python 3.13 on
    print(len([next(batches) for _ in range(40)]), "batches", flush=True)
    import os
    os._exit(0)
    """
    assert run_python(code, draw_coco(tmp_path, 5), tmp_path).endswith("40 batches")


def test_exit_waits_for_a_guarded_daemon_thread_and_stops_it_there():
    code = """
    import os, threading, time
    from onecopy._core import ExitGuard
    is_inside = threading.Event()

    def work():
        with ExitGuard():
            is_inside.set()
            time.sleep(0.3)
            with ExitGuard():
                os.write(1, b"inner ")
            os.write(1, b"outer")
        os._exit(3)

    threading.Thread(target=work, daemon=True).start()
    is_inside.wait()
    """
    assert run_python(code) == "inner outer"
