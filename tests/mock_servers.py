"""A web server and a bucket on loopback, whose answers a test can change."""

import contextlib
import http.server
import io
import os
import re
import socket
import threading
import urllib.parse
import zlib

from PIL import Image

from onecopy import vision

_unanswered = socket.socket()


def keep_off_the_cloud():
    """Holds for the whole process, since a failed pipeline's threads may still fetch between two tests."""
    _unanswered.bind(("127.0.0.1", 0))
    nowhere = f"http://127.0.0.1:{_unanswered.getsockname()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT=nowhere,
        AWS_METADATA_ENDPOINT=nowhere,
        AWS_EC2_METADATA_SERVICE_ENDPOINT=nowhere,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        BOTO_CONFIG=os.devnull,
        NO_PROXY="127.0.0.1",
        no_proxy="127.0.0.1",
    )


def numbered(number):
    """A PNG whose colour is its number. All have one size."""
    Image.new("RGB", (4, 4), (number % 256, number // 256, 0)).save(
        file := io.BytesIO(), "PNG", compress_level=0
    )
    return file.getvalue()


def numbers_in(batch):
    return [int(image[0, 0, 0]) + 256 * int(image[1, 0, 0]) for image in batch.images]


def numbers(dataset, **options):
    return [
        each for batch in vision.Pipeline(dataset, output="numpy", **options) for each in numbers_in(batch)
    ]


def records(*names):
    return [{"file_name": name} for name in names]


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.name, self.query = urllib.parse.unquote(path).lstrip("/"), dict(urllib.parse.parse_qsl(query))
        self.server.requests.append((self.command, self.path, self.headers))
        self.server.answer(self)

    do_HEAD = do_GET

    @property
    def key(self):
        found = re.search(r"Credential=([^/]*)", self.headers["Authorization"] or "")
        return found and found[1]

    def reply(self, status, body=b"", headers=(), write=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            (write or self.wfile.write)(body)

    def refuse(self, status, code):
        self.reply(status, f"<Error><Code>{code}</Code></Error>".encode())

    def cut_off(self, body):
        self.wfile.write(body[: len(body) // 2])
        self.close_connection = True

    def serve(self, write=None):
        """Answers as a sound server would."""
        server = self.server
        if "list-type" in self.query:
            return self._list()
        if (whole := server.files.get(self.name)) is None:
            return self.reply(404)
        headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if server.sends_etags:
            headers["ETag"] = f'"{zlib.crc32(whole)}"'
        span = server.sends_parts and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not span:
            return self.reply(200, whole, headers, write)
        start, part = int(span[1]), whole[int(span[1]) : int(span[2]) + 1]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(whole)}"
        self.reply(206, part, headers, write)

    def _list(self):
        prefix, rows = self.query.get("prefix", ""), {}
        for name in sorted(self.server.files):
            if not (key := name.partition("/")[2]).startswith(prefix):
                continue
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in self.query:
                rows[folder] = f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"
            else:
                changed = "<LastModified>2024-01-01T00:00:00Z</LastModified>"
                rows[key] = f"<Contents><Key>{key}</Key><Size>1</Size>{changed}</Contents>"
        self.reply(200, f"<ListBucketResult>{''.join(rows.values())}</ListBucketResult>".encode())

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.answer = {}, [], Request.serve
        self.sends_etags = self.sends_parts = True

    def handle_error(self, *arguments):
        """A client may hang up."""


@contextlib.contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
