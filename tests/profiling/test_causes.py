"""Each planted cause must come first in the advice."""

import functools
import http.server
import json
import sys
import threading
import time
from unittest.mock import Mock

import psutil
import pytest

from children import ONECOPY, TORCHRUN, run_onecopy
from onecopy._profile.probe.stages import stage_of_fetch
from systems import needs_linux, needs_torchrun


def profiled(*command, steps=30):
    result = run_onecopy("profile", "--json", "--no-rehearsal", "--steps", steps, "--", *command)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def first_cause(facts):
    return facts["causes"][0]["kind"]


@pytest.mark.parametrize("prefix", [[], [*ONECOPY, "run"]], ids=["plain", "under run"])
def test_a_slow_transform_is_named_with_its_time(job, prefix):
    facts = profiled(*prefix, *job, "slow-transform")
    assert (first_cause(facts), facts["stages"][0]["name"]) == ("slow-transform", "Elastic")
    assert facts["stages"][0]["share"] > 0.6
    assert facts["waiting"] > 0.7
    assert facts["cpu_per_sample"] == pytest.approx(0.017, rel=0.4)
    assert (facts["workers"], facts["batch_size"], facts["batch_bytes"]) == (2, 8, 8 * (3 * 32 * 32 * 4 + 8))
    assert len(facts["ranks"][0]["worker_memory"]) == 2


def test_a_function_is_named_and_not_the_librarys_class_that_calls_it():
    root = sys._getframe().f_code

    def augment():
        return stage_of_fetch(sys._getframe(), root)

    assert Mock(side_effect=augment)() == ("transform", "augment")


def test_a_transform_is_named_and_not_the_decorator_of_its_method():
    root = sys._getframe().f_code

    class Decorator:
        def __get__(self, *_):
            return self

        def __call__(self):
            return stage_of_fetch(sys._getframe(), root)

    class Crop:
        draw = Decorator()

        def transform(self):
            return self.draw()

    assert Crop().transform() == ("transform", "Crop")


@needs_linux("count of the time that a thread waits for a core")
def test_slow_storage(job, tmp_path):
    class Slow(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            time.sleep(0.03)

    handler = functools.partial(Slow, directory=tmp_path / "images/things")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # the job is stopped in the middle of a request
        threading.Thread(target=server.serve_forever, daemon=True).start()
        facts = profiled(*job, "none", "--url", f"http://127.0.0.1:{server.server_port}", steps=16)
        server.shutdown()
    assert (first_cause(facts), facts["stages"][0]["stage"]) == ("slow-storage", "reading")


@pytest.mark.parametrize("workers", [0, 1])
def test_too_few_workers(job, workers):
    facts = profiled(*job, "too-few-workers", "--workers", workers, steps=20)
    assert first_cause(facts) == "too-few-workers"
    assert "num_workers=2" in facts["causes"][0]["fix"]
    assert 1.4 < facts["causes"][0]["gain"] < 2.3


def test_huge_batches(job):
    facts = profiled(*job, "huge-batches")
    assert first_cause(facts) == "huge-batches"
    assert "37.5 MiB" in facts["causes"][0]["message"]


def test_a_model_that_is_the_bottleneck(job):
    facts = profiled(*job, "model", steps=12)
    assert [cause["kind"] for cause in facts["causes"]] == ["model"]


def test_native_threads_tell_their_stages(job):
    facts = profiled(*ONECOPY, "run", "--fast", *job, "none", steps=200)
    assert facts["is_native"]
    assert {"decoding, or the pixel cache", "native transforms"} <= {
        stage["name"] for stage in facts["stages"]
    }


@needs_torchrun
def test_every_rank_has_its_row_and_none_is_left_running(job):
    facts = profiled(*TORCHRUN, "--standalone", "--nproc-per-node", 2, *job[1:], "model", steps=25)
    assert [(rank["rank"], len(rank["worker_memory"])) for rank in facts["ranks"]] == [(0, 2), (1, 2)]
    alive = [
        each.info for each in psutil.process_iter(["cmdline"]) if str(job[2]) in (each.info["cmdline"] or ())
    ]
    assert alive == []


def test_a_loader_of_ours_in_a_job_that_ends_by_itself():
    code = """if True:
        import onecopy
        for _ in onecopy.DataLoader(range(40), 4):
            pass
        raise SystemExit(5)"""
    result = run_onecopy("profile", "--json", "--", sys.executable, "-c", code)
    assert (result.returncode, json.loads(result.stdout)["steps"]) == (5, 9)
