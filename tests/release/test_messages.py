"""Nothing in a user's data reaches a terminal as something that it would obey."""

import pytest

import onecopy
from onecopy import _errors, vision
from sample_coco import noise, write_coco

NAME = "\x1b[2J\r\x9b1m\u202e.png"
SHOWN = r"\x1b[2J\r\x9b1m\u202e.png"


def test_file_name_is_escaped_in_the_error_and_in_the_warning(tmp_path):
    noise(8, 8).save(tmp_path / "good.png")
    images = [{"id": 1, "file_name": "good.png"}, {"id": 2, "file_name": NAME}]
    dataset = vision.Detection(write_coco(tmp_path, images), tmp_path)
    with pytest.raises(FileNotFoundError) as error:
        list(vision.Pipeline(dataset, output="numpy"))
    with pytest.warns(RuntimeWarning) as warned:
        list(vision.Pipeline(dataset, output="numpy", on_error="skip"))
    for message in str(error.value), str(warned[0].message):
        assert SHOWN in message
        assert message.isprintable()


def test_every_error_and_warning_escapes_all_but_its_line_breaks():
    text, shown = f"größe {NAME}\n  a stack", f"größe {SHOWN}\n  a stack"
    kinds = [
        kind for kind in vars(_errors).values() if isinstance(kind, type) and issubclass(kind, onecopy.Error)
    ]
    assert {str(kind(text)) for kind in kinds} == {shown}
    with pytest.warns(RuntimeWarning) as warned:
        _errors.warn(text)
    assert str(warned[0].message) == f"onecopy: {shown}"
