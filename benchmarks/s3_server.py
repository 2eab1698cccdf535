"""A real S3 server on loopback, behind a proxy that can delay or refuse requests. The tests use it too."""

import contextlib
import json
import socket
import socketserver
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import psutil

WEED = Path(__file__).resolve().parents[1] / "build/s3-server/bin/weed"
KEY, SECRET = "dummy-key", "dummy-secret"
_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class S3Server:
    """SeaweedFS, with one bucket called "data"."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        names = [
            f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")
        ]
        self._ports = dict(zip(names, _free_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"]
        user = {
            "name": "tester",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        self.start()

    def start(self) -> None:
        flags = {
            **self._ports,
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "500ms",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 32,
            "s3": "true",
            "s3.config": self._folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [str(WEED), "server", *(f"-{name}={value}" for name, value in flags.items())]
        with open(self._folder / "log", "ab") as log:
            self.process = psutil.Popen(command, cwd=self._folder, stdout=log, stderr=subprocess.STDOUT)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                bucket = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/data/.ready"
                direct.open(urllib.request.Request(bucket, b"ready", method="PUT"), timeout=5).close()
                socket.create_connection(("127.0.0.1", self.port)).close()
                return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"SeaweedFS did not start: see {self._folder / 'log'}")

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()


def environment(port: int) -> dict[str, str]:
    """With an endpoint and keys, no client looks for a metadata address."""
    return {
        "AWS_ENDPOINT": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "NO_PROXY": "127.0.0.1",
    }


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, upstream: int) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream, self.port = upstream, self.server_address[1]
        self.delay = 0.0
        self.refuses_every = self.cuts_every = 0
        self.requests: list[bytes] = []  # the first line of each
        self.waiting = self.most_waiting = 0
        self.lock = threading.Lock()


class _Connection(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        self._cuts = False
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.upstream)) as far,
        ):
            for each in (far, self.request):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answer, args=(far,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                if not data.startswith((b"GET ", b"HEAD ")) or self._admits(data):
                    far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _admits(self, request: bytes) -> bool:
        proxy = self.server
        with proxy.lock:
            proxy.requests.append(request.partition(b"\r")[0])
            proxy.waiting += 1
            number, proxy.most_waiting = len(proxy.requests), max(proxy.most_waiting, proxy.waiting)
        time.sleep(proxy.delay)
        with proxy.lock:
            proxy.waiting -= 1
        self._cuts = bool(proxy.cuts_every) and number % proxy.cuts_every == 0
        if proxy.refuses_every and number % proxy.refuses_every == 0:
            self.request.sendall(_BUSY)
            return False
        return True

    def _answer(self, far: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := far.recv(1 << 18):
                self.request.sendall(data[:-1] if self._cuts else data)
                if self._cuts:
                    break
        with contextlib.suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def proxy_to(port: int) -> Iterator[Proxy]:
    with Proxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
