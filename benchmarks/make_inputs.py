"""Write synthetic annotation files with the row counts and layout of the public data sets.

    make_inputs.py coco     OUT.json [--scale S] [--images DIR]   COCO train2017
    make_inputs.py cocovid  OUT.json [--scale S]                  ImageNet VID train, as CocoVID
    make_inputs.py nuscenes OUT_DIR  [--scale S]                  nuScenes v1.0-trainval

The values are random and seeded; only the shape is real. With --images, the COCO records cycle
through the JPEG files of DIR and carry their true sizes (needs Pillow), so a loader can run on them.
"""

import argparse
import functools
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Row = dict[str, Any]
SEPARATORS = (",", ": ")
UNUSED_COCO_CATEGORIES = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
CAMERAS = ("FRONT", "FRONT_LEFT", "FRONT_RIGHT", "BACK", "BACK_LEFT", "BACK_RIGHT")
RADARS = ("FRONT", "FRONT_LEFT", "FRONT_RIGHT", "BACK_LEFT", "BACK_RIGHT")
NUSCENES_CLASSES = (
    "vehicle.car",
    "vehicle.truck",
    "vehicle.bus.rigid",
    "vehicle.trailer",
    "vehicle.construction",
    "vehicle.bicycle",
    "vehicle.motorcycle",
    "human.pedestrian.adult",
    "movable_object.barrier",
    "movable_object.trafficcone",
)


def write_tables(path: Path, tables: dict[str, Row | Iterable[Row | str]]) -> None:
    """Stream one JSON object, so that a large one needs no more memory. A str is a row's JSON."""
    with path.open("w") as out:
        for n, (name, rows) in enumerate(tables.items()):
            out.write(f'{"," if n else "{"}"{name}": ')
            if isinstance(rows, dict):
                out.write(json.dumps(rows))
                continue
            out.write("[")
            for i, row in enumerate(rows):
                text = row if isinstance(row, str) else json.dumps(row, separators=SEPARATORS)
                out.write(("," if i else "") + text)
            out.write("]")
        out.write("}")


def photos(folder: Path | None) -> list[tuple[str | None, int, int]]:
    if folder is None:
        return [(None, 640, 480), (None, 640, 427), (None, 480, 640), (None, 500, 375), (None, 427, 640)]
    from PIL import Image

    return [(str(p.relative_to(folder)), *Image.open(p).size) for p in sorted(folder.rglob("*.jpg"))]


def coco(out: Path, scale: float, images: Path | None) -> None:
    rng, pool = random.Random(2017), photos(images)
    n_images, n_annotations = round(118_287 * scale), round(860_001 * scale)
    ids = rng.sample(range(1, n_images * 5), n_images)
    categories = [c for c in range(1, 91) if c not in UNUSED_COCO_CATEGORIES]
    labelled = n_images - round(1_021 * scale)

    def image(i: int) -> Row:
        name, width, height = pool[i % len(pool)]
        return {
            "license": 1 + i % 8,
            "file_name": name or f"{ids[i]:012d}.jpg",
            "coco_url": f"http://images.example.org/train2017/{ids[i]:012d}.jpg",
            "height": height,
            "width": width,
            "date_captured": f"2013-11-{14 + i % 11} 11:{i % 60:02d}:45",
            "flickr_url": f"http://farm9.example.org/8186/{rng.getrandbits(33)}_{rng.getrandbits(40):x}_z.jpg",
            "id": ids[i],
        }

    def polygon(x: float, y: float, w: float, h: float) -> list[float]:
        corners = 4 + int(rng.expovariate(1 / 20))
        return [round(v, 2) for _ in range(corners) for v in (x + rng.random() * w, y + rng.random() * h)]

    def crowd(width: int, height: int) -> Row:
        cuts = sorted(rng.sample(range(1, width * height), 500))
        return {
            "counts": [b - a for a, b in zip([0, *cuts], [*cuts, width * height], strict=True)],
            "size": [height, width],
        }

    @functools.cache
    def shape(width: int, height: int, is_crowd: bool, _variant: int) -> str:
        """JSON members. Printing floats is most of the work, so each shape is used again, much later."""
        w, h = 2 + rng.random() ** 2 * (width - 4), 2 + rng.random() ** 2 * (height - 4)
        x, y = rng.random() * (width - w), rng.random() * (height - h)
        parts = 1 + (rng.random() < 0.12)
        members = {
            "segmentation": crowd(width, height) if is_crowd else [polygon(x, y, w, h) for _ in range(parts)],
            "area": int(w * h * 0.6) if is_crowd else w * h * 0.6,
            "iscrowd": int(is_crowd),
            "bbox": [int(v) if is_crowd else round(v, 2) for v in (x, y, w, h)],
        }
        return json.dumps(members, separators=SEPARATORS)[1:-1]

    def annotation(k: int) -> str:
        i = k if k < labelled else int(labelled * rng.random() ** 1.3)
        _, width, height = pool[i % len(pool)]
        is_crowd = k >= n_annotations - round(10_052 * scale)
        category = 1 if rng.random() < 0.3 else rng.choice(categories[1:])
        number = 900_100_000_000 + k if is_crowd else 1 + (k * 2_654_435_761) % (1 << 31)
        members = shape(width, height, is_crowd, k % (2_003 if is_crowd else 20_011))
        return f'{{{members},"image_id": {ids[i]},"category_id": {category},"id": {number}}}'

    write_tables(
        out,
        {
            "info": {"description": "synthetic, shaped like COCO train2017", "year": 2017},
            "licenses": ({"id": i, "name": f"licence {i}"} for i in range(1, 9)),
            "images": map(image, range(n_images)),
            "annotations": map(annotation, range(n_annotations)),
            "categories": (
                {"supercategory": f"group{c // 10}", "id": c, "name": f"class{c}"} for c in categories
            ),
        },
    )


def cocovid(out: Path, scale: float) -> None:
    rng = random.Random(2015)
    lengths = [6 + int(rng.expovariate(1 / 285)) for _ in range(max(1, round(3_862 * scale)))]

    def frames() -> Iterator[tuple[int, tuple[int, int]]]:
        return enumerate(((v, f) for v, n in enumerate(lengths, 1) for f in range(n)), 1)

    def annotations() -> Iterator[Row]:
        tracks = ((i, v, t) for i, (v, _) in frames() for t in range(1 + (v % 2 == 0) + (v % 25 == 0)))
        for k, (i, v, t) in enumerate(tracks, 1):
            box = [rng.randrange(600), rng.randrange(300), rng.randrange(20, 600), rng.randrange(20, 400)]
            yield {
                "id": k,
                "video_id": v,
                "image_id": i,
                "category_id": 1 + v % 30,
                "instance_id": v * 4 + t,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": False,
                "occluded": k % 3 == 0,
                "generated": False,
            }

    write_tables(
        out,
        {
            "categories": ({"id": c, "name": f"class{c}", "encode_name": f"n{c:08d}"} for c in range(1, 31)),
            "videos": (
                {"id": v, "name": f"train/ILSVRC2015_train_{v:08d}"} for v in range(1, len(lengths) + 1)
            ),
            "images": (
                {
                    "file_name": f"train/ILSVRC2015_VID_train_0000/ILSVRC2015_train_{v:08d}/{f:06d}.JPEG",
                    "height": 720,
                    "width": 1280,
                    "id": i,
                    "frame_id": f,
                    "video_id": v,
                    "is_vid_train_frame": f % 20 == 0,
                }
                for i, (v, f) in frames()
            ),
            "annotations": annotations(),
        },
    )


def nuscenes(out: Path, scale: float) -> None:
    rng, scenes = random.Random(2019), range(max(1, round(850 * scale)))
    samples, instances, life = 40, 76, 18
    sensors = [("LIDAR_TOP", "lidar", 10, "pcd.bin")]
    sensors += [(f"CAM_{c}", "camera", 6, "jpg") for c in CAMERAS]
    sensors += [(f"RADAR_{r}", "radar", 6 + (n < 1), "pcd") for n, r in enumerate(RADARS)]

    def token(*key: object) -> str:
        return f"{random.Random(repr(key)).getrandbits(128):032x}"

    def chain(key: tuple[object, ...], i: int, n: int) -> Row:
        return {"prev": token(*key, i - 1) if i else "", "next": token(*key, i + 1) if i + 1 < n else ""}

    def pose(reach: float, digits: int = 16) -> Row:
        q = [rng.gauss(0, 1) for _ in range(4)]
        norm = sum(v * v for v in q) ** 0.5
        return {
            "rotation": [v / norm for v in q],
            "translation": [round(rng.random() * reach, digits) for _ in "xyz"],
        }

    def stamp(scene: int, i: int, rate: int) -> int:
        return 1_531_883_530_000_000 + scene * 30_000_000 + i * 500_000 // rate

    def sweeps() -> Iterator[tuple[int, str, int, str, int]]:
        return (
            (s, c, rate, ext, i) for s in scenes for c, _, rate, ext in sensors for i in range(samples * rate)
        )

    tables: dict[str, Iterable[Row]] = {
        "category": [
            {"token": token("cat", n), "name": c, "description": c} for n, c in enumerate(NUSCENES_CLASSES)
        ],
        "attribute": [{"token": token("attr"), "name": "vehicle.moving", "description": ""}],
        "visibility": [{"token": str(v), "level": f"v{v}", "description": ""} for v in range(1, 5)],
        "sensor": [{"token": token("sensor", c), "channel": c, "modality": m} for c, m, _, _ in sensors],
        "log": [
            {
                "token": token("log"),
                "logfile": "n015",
                "vehicle": "n015",
                "date_captured": "2018-07-18",
                "location": "singapore-onenorth",
            }
        ],
        "map": [
            {
                "token": token("map"),
                "category": "semantic_prior",
                "filename": "maps/map.png",
                "log_tokens": [token("log")],
            }
        ],
        "scene": (
            {
                "token": token("scene", s),
                "log_token": token("log"),
                "nbr_samples": samples,
                "first_sample_token": token("sample", s, 0),
                "last_sample_token": token("sample", s, samples - 1),
                "name": f"scene-{s + 1:04d}",
                "description": "synthetic",
            }
            for s in scenes
        ),
        "sample": (
            {
                "token": token("sample", s, i),
                "timestamp": stamp(s, i, 1),
                **chain(("sample", s), i, samples),
                "scene_token": token("scene", s),
            }
            for s in scenes
            for i in range(samples)
        ),
        "calibrated_sensor": (
            {
                "token": token("calib", s, c),
                "sensor_token": token("sensor", c),
                **pose(2),
                "camera_intrinsic": [[1266.4, 0.0, 816.3], [0.0, 1266.4, 491.5], [0.0, 0.0, 1.0]]
                if m == "camera"
                else [],
            }
            for s in scenes
            for c, m, _, _ in sensors
        ),
        "ego_pose": (
            {"token": token("data", s, c, i), "timestamp": stamp(s, i, rate), **pose(2000)}
            for s, c, rate, _, i in sweeps()
        ),
        "sample_data": (
            {
                "token": token("data", s, c, i),
                "sample_token": token("sample", s, i // rate),
                "ego_pose_token": token("data", s, c, i),
                "calibrated_sensor_token": token("calib", s, c),
                "timestamp": stamp(s, i, rate),
                "fileformat": ext[:3],
                "is_key_frame": i % rate == 0,
                "height": 900 * (ext == "jpg"),
                "width": 1600 * (ext == "jpg"),
                "filename": f"sweeps/{c}/n015-2018-07-18-11-07-57+0800__{c}__{stamp(s, i, rate)}.{ext}",
                **chain(("data", s, c), i, samples * rate),
            }
            for s, c, rate, ext, i in sweeps()
        ),
        "instance": (
            {
                "token": token("inst", s, k),
                "category_token": token("cat", k % len(NUSCENES_CLASSES)),
                "nbr_annotations": life,
                "first_annotation_token": token("ann", s, k, 0),
                "last_annotation_token": token("ann", s, k, life - 1),
            }
            for s in scenes
            for k in range(instances)
        ),
        "sample_annotation": (
            {
                "token": token("ann", s, k, i),
                "sample_token": token("sample", s, k % (samples - life + 1) + i),
                "instance_token": token("inst", s, k),
                "visibility_token": str(1 + i % 4),
                "attribute_tokens": [token("attr")],
                **pose(2000, 3),
                "size": [1.942, 4.613, 1.705],
                **chain(("ann", s, k), i, life),
                "num_lidar_pts": rng.randrange(400),
                "num_radar_pts": rng.randrange(9),
            }
            for s in scenes
            for k in range(instances)
            for i in range(life)
        ),
    }
    for folder in ("v1.0-trainval", "maps"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    (out / "maps/map.png").touch()
    for name, rows in tables.items():
        with (out / "v1.0-trainval" / f"{name}.json").open("w") as file:
            file.write("[\n")
            for i, row in enumerate(rows):
                file.write((",\n" if i else "") + json.dumps(row, indent=0))
            file.write("\n]")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["coco", "cocovid", "nuscenes"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--images", type=Path)
    args = parser.parse_args()
    if args.kind == "coco":
        coco(args.out, args.scale, args.images)
    elif args.kind == "cocovid":
        cocovid(args.out, args.scale)
    else:
        nuscenes(args.out, args.scale)
