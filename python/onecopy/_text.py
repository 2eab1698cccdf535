"""Bytes to text, by the rule of `json.loads`: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""

import codecs
import json
from collections.abc import Callable

from onecopy._errors import InputError


def transcoder_for(start: bytes) -> Callable[[bytes], bytes] | None:
    """What turns each piece of a file with this start into UTF-8, or None if it is that already.

    An empty piece ends the file. The JSON importer calls both, from its own threads.
    """
    encoding = json.detect_encoding(start)
    if encoding.startswith("utf-8"):
        return None
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    bytes_read = 0

    def to_utf8(piece: bytes) -> bytes:
        nonlocal bytes_read
        bytes_read += len(piece)
        try:
            return decoder.decode(piece, final=not piece).encode("utf-8", "surrogatepass")
        except UnicodeDecodeError as error:
            offset = bytes_read - len(error.object) + error.start
            raise InputError(
                f"byte {offset}: this is not {encoding.upper()} text ({error.reason}). Save the file as "
                "UTF-8."
            ) from None

    return to_utf8
