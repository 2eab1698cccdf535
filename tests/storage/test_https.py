"""https://, against a web server on loopback with a certificate of its own."""

import base64
import email.utils
import http.server
import re
import shutil
import ssl
import subprocess
import threading
import traceback
import urllib.parse

import pytest

import onecopy
from children import run_onecopy
from onecopy import vision
from sample_photos import draw_photos, epoch, pipeline_of

TOKEN = "hush" + "hush"


class Files(http.server.BaseHTTPRequestHandler):
    """Wants the token in the query or as a password. Like a signed URL, a query is good for GET alone."""

    def do_HEAD(self):
        name, _, query = self.path.partition("?")
        path = self.server.folder / urllib.parse.unquote(name).lstrip("/")
        has_password = (
            self.headers["Authorization"] == "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
        )
        if not has_password and (query != f"token={TOKEN}" or self.command != "GET"):
            return self.send_error(403, None, self.path)
        if not path.is_file():
            return self.send_error(404, None, self.path)
        content = whole = path.read_bytes()
        span = self.server.sends_parts and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if span else 200)
        if span:
            content = whole[int(span[1]) : int(span[2]) + 1]
            self.send_header(
                "Content-Range", f"bytes {span[1]}-{int(span[1]) + len(content) - 1}/{len(whole)}"
            )
        self.send_header("Content-Length", len(content))
        self.send_header("Last-Modified", email.utils.formatdate(path.stat().st_mtime, usegmt=True))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {key} -out {certificate} {subject}"
    subprocess.run(command.split(), check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("ONECOPY_RETRY_SECONDS", "1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.folder, server.sends_parts, server.host = tmp_path, True, f"127.0.0.1:{server.server_port}"
        draw_photos(tmp_path / "my photos", 8, side=60)
        shutil.make_archive(tmp_path / "photos", "zip", tmp_path, "my photos")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


FORMS = ["https://{host}/{path}?token=" + TOKEN, "https://me:" + TOKEN + "@{host}/{path}"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("images", ["my%20photos", "photos.zip"])
def test_batches_are_those_of_local_files_and_no_secret_shows(web, tmp_path, cache, form, images):
    urls = [form.format(host=web.host, path=path) for path in ("my%20photos/coco.json", images)]
    dataset = vision.Detection(*urls)
    for _ in range(2):
        pipeline = pipeline_of(dataset, cache_downloads=True)
        assert epoch(pipeline) == epoch(pipeline_of(vision.Detection(tmp_path / "my photos/coco.json")))
    assert pipeline.stats()["images"] == 8
    commands = [
        ["cache", "list"],
        ["check", *urls],
        ["check", "--json", *urls],
        ["feed", *urls],
        ["import", urls[0]],
    ]
    outputs = [run_onecopy(*command) for command in commands]
    assert all(web.host in each.stdout for each in outputs[:3])
    assert TOKEN not in repr(
        [dataset, next(iter(pipeline)).paths, [(each.stdout, each.stderr) for each in outputs]]
    )
    assert not any(TOKEN.encode() in path.read_bytes() for path in cache.root.rglob("*") if path.is_file())


def failure(url):
    with pytest.raises(onecopy.Error) as raised:
        epoch(pipeline_of(vision.Records([{"file_name": "0.jpg"}], url)))
    assert TOKEN not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@pytest.mark.parametrize("form", FORMS)
def test_a_failure_names_the_url_without_its_secret(web, form, monkeypatch):
    assert f"https://{web.host}/none/0.jpg: cannot read it: there is no such" in failure(
        form.format(host=web.host, path="none")
    )
    assert "403 Forbidden" in failure(form.replace(TOKEN, TOKEN + "x").format(host=web.host, path="none"))
    web.sends_parts = False
    assert "the server sends no parts of files" in failure(form.format(host=web.host, path="photos.zip"))
    web.shutdown()
    web.server_close()
    assert "cannot be reached" in failure(form.format(host=web.host, path="none"))


def test_an_unknown_certificate_is_refused(web, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate is not trusted" in failure(FORMS[0].format(host=web.host, path="my%20photos"))


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1/a", f"s3://me:{TOKEN}@data/a", f"s3://data/a?key={TOKEN}", "s3://"]
)
def test_a_url_of_another_form_is_refused_before_any_request(url):
    assert "expected" in failure(url)
