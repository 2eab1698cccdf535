"""Writes a small CocoVID file, with its frames out of order."""

import json

from sample_coco import noise


def write_videos(folder, lengths):
    frames = [(video, frame) for video, length in enumerate(lengths, 1) for frame in reversed(range(length))]
    images = [
        {
            "id": i, "file_name": f"{video}/{frame}.jpg", "width": 64, "height": 48, "video_id": video,
            "frame_id": frame, "is_vid_train_frame": frame % 2 == 0,
        }
        for i, (video, frame) in enumerate(frames, 1)
    ]  # fmt: skip
    annotations = [
        {
            "id": 2 * image["id"] + k, "image_id": image["id"], "video_id": image["video_id"],
            "instance_id": 2 * image["video_id"] - k, "category_id": 1 + k, "bbox": [k, 2, 30, 20],
            "area": 600,
        }
        for image in images
        for k in range(1 + image["id"] % 2)
    ]  # fmt: skip
    content = {
        "categories": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}],
        "videos": [{"id": video, "name": str(video)} for video in range(1, len(lengths) + 1)],
        "images": images,
        "annotations": annotations,
    }
    path = folder / "videos.json"
    path.write_text(json.dumps(content))
    return path


def write_frames(path):
    """The images of such a file, beside it. They are PNGs, as old OpenCV builds decode JPEGs differently."""
    for image in json.loads(path.read_text())["images"]:
        (path.parent / image["file_name"]).parent.mkdir(exist_ok=True)
        noise(image["width"], image["height"], image["id"]).save(path.parent / image["file_name"], "PNG")
    return path


def write_moving_boxes(folder):
    """Two videos with their frames, in which each annotation has a box of its own."""
    path = write_videos(folder, [24, 3])
    content = json.loads(path.read_text())
    for annotation in content["annotations"]:
        annotation["bbox"][1] += annotation["id"] / 8
    path.write_text(json.dumps(content))
    write_frames(path)
    return path
