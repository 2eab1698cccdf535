import gc
import runpy
from types import SimpleNamespace

import pytest

from mock_servers import keep_off_the_cloud
from onecopy._storage import clients
from support import ROOT, skip_for_lack_of
from systems import WINDOWS

# obstore imports bcryptprimitives.dll, which Windows has and Wine 8 lacks.
collect_ignore = ["test_https.py", "test_s3.py", "test_servers.py"] if WINDOWS else []

keep_off_the_cloud()

s3 = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/s3_server.py")))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not s3.WEED.exists():
        skip_for_lack_of("the S3 server, which `make s3-server` installs with micromamba")
    running = s3.S3Server(tmp_path_factory.mktemp("s3"))
    yield running
    running.kill()


@pytest.fixture(autouse=True)
def fresh_clients():
    """They read the environment once."""
    clients._known.clear()


@pytest.fixture
def proxy(server, monkeypatch):
    with s3.proxy_to(server.port) as running:
        for name, value in s3.environment(running.port).items():
            monkeypatch.setenv(name, value)
        clients._known.clear()
        yield running
        gc.collect()  # ends the pipelines that a traceback still holds
