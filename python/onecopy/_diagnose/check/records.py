"""Runs the pipeline's own validator over a split, and reports all that it finds."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from onecopy import _core
from onecopy._diagnose.check.images import ImageFile, check_images
from onecopy._diagnose.check.kinds import MAX_PLACES, Tally
from onecopy._formats import Contents, coco
from onecopy._os.resources import usable_cores


def _image_files(contents: Contents, records: _core.Records) -> Iterator[ImageFile | None]:
    """None for a record that names no file, which the validator reports."""
    storage = contents.files()
    for row in range(len(contents)):
        if (image := records.image(row)) is None:
            yield None
            continue
        path = os.fsdecode(storage.path_of(image["file_name"]))
        yield ImageFile(
            path=os.fsdecode(image["file_name"]),
            size=image.get("size"),
            place={"place": image["place"] if contents.coco_tables else path, "image_id": image["id"]},
            mask=os.fsdecode(image["label_map"]) if "label_map" in image else None,
            storage=storage,
        )


def _describe(fault: _core._Fault, contents: Contents) -> dict[str, Any]:
    """The place, the ids that lead to it, and what is wrong or else what is there."""
    is_listed_annotation = fault["list"] == "$.annotations"
    table = contents.image_table
    if is_listed_annotation and contents.coco_tables and contents.coco_tables.annotations is not None:
        table = table.sibling(contents.coco_tables.annotations)
    record = table.value(fault["row"])
    record = record if isinstance(record, dict) else {}
    ids = {"image_id": record.get("id")}
    if is_listed_annotation:
        ids = {"id": record.get("id"), "image_id": record.get("image_id")}
    described = {"place": fault["place"], **{name: value for name, value in ids.items() if coco.is_id(value)}}
    if fault["annotation"] >= 0:
        record = record["annotations"][fault["annotation"]]
    if fault["problem"]:
        described["detail"] = fault["problem"]
    elif isinstance(record, dict) and fault["field"] in record:
        described["detail"] = f"{record[fault['field']]!r:.70}"
    return described


def check_records(contents: Contents, tally: Tally) -> int:
    """Returns the number of annotations."""
    records = contents.records()
    sizes = np.zeros((0, 2), np.int32)
    if contents.image_folder is not None:
        sizes = check_images(_image_files(contents, records), len(contents), tally, contents)
    validation, by_kind = records.validate_for_check(
        contents.labels_to_inspect(), sizes, MAX_PLACES, usable_cores()
    )
    for kind, (count, faults) in by_kind.items():
        # Masks alone, or boxes alone, are a choice and no fault.
        is_the_rule = (
            kind in ("no-box", "no-segmentation")
            and count >= validation.annotations - validation.spoiled_annotations
        )
        if not is_the_rule:
            tally.add_many(kind, count, (_describe(fault, contents) for fault in faults))
    if validation.is_mostly_crowds:
        detail = f"{validation.crowds:,} of {validation.annotations:,}"
        tally.add("mostly-crowds", {"place": contents.title, "detail": detail})
    if validation.has_fractions_for_boxes:
        tally.add("fractional-boxes", {"place": contents.title})
    return validation.annotations
