"""A week of training from S3, on loopback. `python tests/s3_week.py` runs it in about 22 minutes.

The week's clock moves with each image that is served. Waits take real time, times `scale`.
"""

import collections
import json
import math
import os
import tempfile
import threading
import time
from pathlib import Path

from mock_servers import keep_off_the_cloud, numbered, numbers_in, serving
from onecopy import vision

DAYS, CLASSES = 7, 5
SECONDS_PER_MIB, RATE_LIMIT_SECONDS = 600, 300
RATE_LIMIT_HOUR, REDIRECT_HOURS = 58, range(100, 130)


class Week:
    """Each epoch is a day. A tool of the user's writes new keys into the profile as the old ones end."""

    def __init__(self, bucket, other, folder, images, key_hours, scale):
        self.other, self.keys_file, self.images = other, folder / "credentials", images
        self.key_hours, self.scale = key_hours, scale
        self.counts, self.lock = collections.Counter(), threading.Lock()
        self.key, self.limit_ends, self.refused = None, None, collections.Counter()
        self.renew_key()
        listed = [{"id": i, "file_name": f"{i}.png", "width": 4, "height": 4} for i in range(images)]
        boxes = [
            {"id": i, "image_id": i, "category_id": i % CLASSES, "bbox": [0, 0, 2, 2]} for i in range(images)
        ]
        coco = {"images": listed, "annotations": boxes, "categories": [{"id": i} for i in range(CLASSES)]}
        bucket.files = other.files = {f"data/train/{i}.png": numbered(i) for i in range(images)}
        bucket.files["data/coco.json"] = json.dumps(coco).encode().ljust(1 << 20)
        bucket.answer = self.answer

    @property
    def hour(self):
        return self.counts["served"] * 24 // self.images

    def renew_key(self):
        # No request takes the hours that a key lasts, so none meets the end of two.
        if (key := f"dummy-{self.hour // self.key_hours}") != self.key and not self.refused.total():
            fresh = self.keys_file.with_suffix(".new")
            fresh.write_text(
                f"[job]\naws_access_key_id={key}\naws_secret_access_key=dummy\naws_session_token=dummy"
            )
            fresh.replace(self.keys_file)
            self.key = key
            self.counts["keys"] += 1

    def answer(self, request):
        if request.name.endswith(".json"):
            return request.serve(lambda body: self.trickle(request, body))
        with self.lock:
            if request.key != self.key:
                self.counts["expired"] += 1
                self.refused[request.name] = 1
                return request.refuse(400, "ExpiredToken")
            del self.refused[request.name]
            if self.hour == RATE_LIMIT_HOUR or (self.hour > RATE_LIMIT_HOUR and not self.limit_ends):
                self.limit_ends = self.limit_ends or time.monotonic() + RATE_LIMIT_SECONDS * self.scale
                if (left := self.limit_ends - time.monotonic()) > 0:
                    self.counts["limited"] += 1
                    return request.reply(429, headers={"Retry-After": math.ceil(left)})
            is_moved = self.hour in REDIRECT_HOURS
            self.counts.update(served=1, redirected=is_moved)
            self.renew_key()
        if is_moved:
            return request.reply(307, headers={"Location": self.other.url + request.path})
        request.serve()

    def trickle(self, request, body):
        """It takes ten minutes or more, and the first answer breaks off at seven tenths."""
        self.counts["downloads"] += 1
        if self.counts["downloads"] == 1:
            body, request.close_connection = body[: len(body) * 7 // 10], True
        for start in range(0, len(body), 1 << 13):
            piece = body[start : start + (1 << 13)]
            time.sleep(SECONDS_PER_MIB * self.scale * len(piece) / (1 << 20))
            request.wfile.write(piece)
            self.counts["downloaded bytes"] += len(piece)


def run_week(folder, set_variable, *, images, key_hours, scale):
    """Returns what happened, and how many images were right."""
    with serving() as bucket, serving() as other:
        week = Week(bucket, other, folder, images, key_hours, scale)
        set_variable("AWS_ENDPOINT", bucket.url)
        set_variable("AWS_ALLOW_HTTP", "true")
        set_variable("AWS_PROFILE", "job")
        set_variable("AWS_SHARED_CREDENTIALS_FILE", str(week.keys_file))
        set_variable("ONECOPY_RETRY_SECONDS", str(math.ceil(120 * scale)))
        dataset = vision.Detection("s3://data/coco.json", "s3://data/train")
        pipeline = vision.Pipeline(dataset, batch_size=8, shuffle=True, output="numpy", threads=1)
        right = 0
        for _ in range(DAYS):
            seen = []
            for batch in pipeline:
                for number, path, labels in zip(numbers_in(batch), batch.paths, batch.labels, strict=True):
                    right += (path, labels.tolist()) == (f"s3://data/train/{number}.png", [number % CLASSES])
                    seen.append(number)
            assert sorted(seen) == list(range(images))
        with week.lock:
            return {**week.counts, "right": right}


if __name__ == "__main__":
    keep_off_the_cloud()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONECOPY_CACHE"], started = scratch, time.monotonic()
        counts = run_week(Path(scratch), os.environ.__setitem__, images=12_000, key_hours=1, scale=1)
        print(counts, f"in {time.monotonic() - started:.0f} s")
