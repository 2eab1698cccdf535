"""The image jobs in SPDL and in DALI's CPU operators. They run in the environment `peers`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from image_jobs import CROP_SIZE, MAX_SIZE, MEAN, SIZE, STD, Job, Work, by_opencv, measured, normalised
from onecopy._os.resources import usable_cores


def _batch_by_ffmpeg(works: list[Work], width: int, height: int) -> Any:
    import spdl.io

    frames = []
    for work in works:
        left, top, w, h = work.crop
        filters = [f"crop={w}:{h}:{left}:{top}", "scale={}:{}:flags=bilinear".format(*work.size)]
        filters += ["hflip"] * work.flip + [f"pad={width}:{height}"] * (work.size != (width, height))
        packets = spdl.io.demux_image(work.path)
        frames.append(spdl.io.decode_packets(packets, filter_desc=",".join([*filters, "format=rgb24"])))
    return spdl.io.to_numpy(spdl.io.convert_frames(frames))


def _batch_by_opencv(works: list[Work], width: int, height: int) -> Any:
    images = np.zeros((len(works), height, width, 3), np.uint8)
    for padded, work in zip(images, works, strict=True):
        padded[: work.size[1], : work.size[0]] = by_opencv(work)
    return images


def run_spdl(library: str, job_arguments: list[Any], output: str) -> dict[str, Any]:
    """As in its examples: a thread for each core, and a whole batch to a task."""
    from spdl.pipeline import PipelineBuilder

    job, make = Job(*job_arguments), {"FFmpeg": _batch_by_ffmpeg, "OpenCV": _batch_by_opencv}[library]

    def load(rows: list[int]) -> tuple[Any, list[Any]]:
        works = list(map(job.work, rows))
        images = make(works, *(max(work.size[axis] for work in works) for axis in (0, 1)))
        if not job.is_detection:
            images = normalised(images.reshape(-1, CROP_SIZE, 3)).reshape(images.shape)
        return images, [work.boxes for work in works]

    def epoch() -> Iterator[Any]:
        builder: Any = PipelineBuilder()
        builder = builder.add_source(job.batches()).pipe(load, concurrency=usable_cores())
        pipeline = builder.add_sink(3).build(num_threads=usable_cores(), max_failures=0)
        with pipeline.auto_stop():
            yield from pipeline.get_iterator(timeout=60)

    return measured(job, epoch, output)


def run_dali(library: str, job_arguments: list[Any], output: str) -> dict[str, Any]:
    """Its boxes are made beside it, as for the other peers."""
    from nvidia.dali import fn, pipeline_def, types

    job = Job(*job_arguments)
    padded_sizes = [
        [np.full(len(rows), max(job.work(row).size[axis] for row in rows), np.float32) for axis in (1, 0)]
        for rows in job.batches()
    ]

    def graph() -> Any:
        files, _ = fn.readers.file(files=job.paths)
        flip = fn.random.coin_flip(probability=job.flip_chance)
        if job.is_detection:
            images = fn.resize(fn.decoders.image(files, device="cpu"), resize_shorter=SIZE, max_size=MAX_SIZE)
            # This flips and pads at once, and is quicker than fn.pad.
            height, width = fn.external_source(padded_sizes, num_outputs=2, cycle=True)
            window = {"crop_h": height, "crop_w": width, "crop_pos_x": 1.0 * flip, "crop_pos_y": 0.0}
            options = {"dtype": types.UINT8, "output_layout": "HWC", "out_of_bounds_policy": "pad"}
            return fn.crop_mirror_normalize(images, mirror=flip, **window, **options), flip
        images = fn.decoders.image_random_crop(
            files, device="cpu", random_area=job.scale, random_aspect_ratio=job.ratio
        )
        images = fn.resize(images, size=(CROP_SIZE, CROP_SIZE), interp_type=types.INTERP_TRIANGULAR)
        return fn.crop_mirror_normalize(
            images, mirror=flip, mean=list(MEAN), std=list(STD), output_layout="CHW"
        ), flip

    pipeline = pipeline_def(graph)(batch_size=job.batch_size, num_threads=usable_cores(), device_id=None)
    pipeline.build()

    def epoch() -> Iterator[Any]:
        for rows in job.batches():
            images, _ = pipeline.run()
            if job.is_check:
                images = images.as_array() if job.is_detection else images.as_array().transpose(0, 2, 3, 1)
            yield images, [job.work(row).boxes for row in rows if job.is_detection]

    return measured(job, epoch, output)
