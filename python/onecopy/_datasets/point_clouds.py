"""Point clouds as float32 arrays, one point to a row."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onecopy._errors import InputError, file_error

_MAX_HEADER_BYTES = 4096
_KINDS = {"F": "f", "I": "i", "U": "u"}


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise file_error(
            path, "read the point cloud", error, "Check that the sensor data is there."
        ) from None


def read_floats(path: str, columns: int) -> NDArray[np.float32]:
    content = _read(path)
    if len(content) % (4 * columns):
        raise InputError(
            f"{path}: expected points of {columns} 4-byte floats, found {len(content):,} bytes, which leaves "
            f"{len(content) % (4 * columns)} over. Download the file again."
        )
    return np.frombuffer(content, "<f4").reshape(-1, columns).astype(np.float32)


def read_pcd(path: str) -> NDArray[np.float32]:
    """A binary PCD file with one number for each field, as radars write."""
    content = _read(path)
    head, marker, _ = content[:_MAX_HEADER_BYTES].partition(b"DATA binary\n")
    header = {words[0]: words[1:] for words in map(str.split, head.decode("latin-1").splitlines()) if words}
    try:
        kinds = zip(header["TYPE"], header["SIZE"], strict=True)
        layout = np.dtype([("", f"<{_KINDS[kind]}{int(size)}") for kind, size in kinds])
        count = int(header["POINTS"][0])
        is_known = marker and layout.itemsize and count >= 0 and set(header.get("COUNT", "1")) == {"1"}
    except (LookupError, TypeError, ValueError):
        is_known = False
    if not is_known:
        raise InputError(
            f"{path}: expected a PCD header with TYPE, SIZE, POINTS, a COUNT of 1 and DATA binary. "
            "Download the file again."
        )
    body = content[len(head) + len(marker) :]
    if len(body) < count * layout.itemsize:
        raise InputError(
            f"{path}: byte {len(content):,}: expected {count:,} points, found "
            f"{len(body) // layout.itemsize:,}. "
            "Download the file again."
        )
    records = np.frombuffer(body, layout, count)
    points = np.stack([records[name] for name in layout.names or ()], axis=1).astype(np.float32)
    # A sweep with no returns is written as one point of NaN.
    return points[:0] if np.isnan(points[:1]).any() else points
