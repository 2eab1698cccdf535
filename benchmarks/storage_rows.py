"""The detection job from archives and from S3, beside loose files."""

import os
import tarfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import s3_server
from cache_rows import ROUNDS, median, share_row, time_epoch
from harness import Row, in_fresh_process, require_equal
from onecopy._os.resources import usable_cores

_DELAY_SECONDS = 0.03


def _write_archives(folder: Path, root: Path) -> dict[str, str]:
    paths = {
        "a zip": root / "stored.zip",
        "a deflated zip": root / "deflated.zip",
        "a tar": root / "images.tar",
    }
    for name, method in (("a zip", zipfile.ZIP_STORED), ("a deflated zip", zipfile.ZIP_DEFLATED)):
        with zipfile.ZipFile(paths[name], "w", method, compresslevel=1) as archive:
            for path in folder.iterdir():
                archive.write(path, f"images/{path.name}")
    with tarfile.open(paths["a tar"], "w") as tar:
        tar.add(folder, "images")
    return {name: str(path) for name, path in paths.items()}


def archive_rows(files: tuple[str, str], scratch: str) -> list[Row]:
    archives = _write_archives(Path(files[1]), Path(scratch))
    os.sync()
    places = {"loose": files[1], **archives}
    runs = [
        {name: in_fresh_process(time_epoch, files[0], place, {}) for name, place in places.items()}
        for _ in range(ROUNDS)
    ]
    require_equal("the batches", len({run["digest"] for run in runs[0].values()}), 1)
    for path in archives.values():
        os.remove(path)
    return [
        share_row(f"from {name}, images/s", median(runs, name), "loose files", median(runs, "loose"), 0.95)
        for name in archives
    ]


def _from_s3(annotations: str, server: s3_server.S3Server, port: int) -> dict[str, Any]:
    """The server and the proxy share our cores. `rate` leaves out the part of the time that they had."""
    samples, is_done = list[tuple[float, float]](), threading.Event()

    def watch() -> None:
        while not is_done.wait(0.05):
            samples.append((time.time(), time.process_time() + sum(server.process.cpu_times()[:2])))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        run = in_fresh_process(
            time_epoch, annotations, "s3://data/images", {}, environment=s3_server.environment(port)
        )
    finally:
        is_done.set()
        watcher.join()
    (started, ended), (before, after) = run["span"], np.interp(run["span"], *np.transpose(samples))
    theirs = (after - before) / usable_cores() / (ended - started)
    return {**run, "on_the_clock": run["rate"], "rate": run["rate"] / (1 - theirs)}


def s3_row(files: tuple[str, str], scratch: str) -> Row:
    from obstore.store import S3Store

    (folder := Path(scratch, "s3")).mkdir()
    server = s3_server.S3Server(folder)
    try:
        os.environ |= s3_server.environment(server.port)
        bucket = S3Store("data", prefix="images")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda path: bucket.put(path.name, path), Path(files[1]).iterdir()))
        os.sync()
        with s3_server.proxy_to(server.port) as proxy:
            proxy.delay = _DELAY_SECONDS
            runs = [
                {
                    "local": in_fresh_process(time_epoch, *files, {}),
                    "s3": _from_s3(files[0], server, proxy.port),
                }
                for _ in range(ROUNDS)
            ]
    finally:
        server.kill()
    require_equal("the batches", runs[0]["s3"]["digest"], runs[0]["local"]["digest"])
    row = share_row(
        "from S3 with 30 ms on every request", median(runs, "s3"), "local", median(runs, "local"), 0.8
    )
    row.ours += (
        f" ({median(runs, 's3', 'cpu'):.2f} ms; {median(runs, 's3', 'on_the_clock'):,.0f} on the clock)"
    )
    row.peers += f" ({median(runs, 'local', 'cpu'):.2f} ms)"
    return row
