"""Imports are compared with the json module, on the same bytes."""

import gzip
import json
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onecopy
from onecopy import _core
from onecopy._os.files import memory_file
from onecopy._store.containers import container_over
from onecopy._store.json_import import open_json
from support import DATA, exact, needs_data, path_pattern

number_texts = st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,18})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)
coordinates = st.from_regex(r"(0|[1-9][0-9]{0,4})(\.[0-9]{1,4})?", fullmatch=True)
strings = st.builds(
    json.dumps,
    st.text(st.sampled_from('"\\[]{},: a\n\ud83d\ude00é') | st.characters(exclude_categories=())),
    ensure_ascii=st.booleans(),
)
tokens = st.from_regex(r'"[0-9a-f]{15}[0-9a-f/:`gA]?[0-9a-f]{16}"', fullmatch=True)
spaces = st.sampled_from(["", "", " ", "\r\n\t", " " * 70])
words = st.sampled_from(
    ["null", "true", "false", "NaN", "Infinity", "-Infinity", "-0", "-0.0", "1e400", "4e-324"]
)


def bracketed(brackets, items):
    padded = st.builds("{}{}{}".format, spaces, items, spaces)
    return st.builds(
        lambda parts, space: brackets[0] + ",".join(parts) + space + brackets[1],
        st.lists(padded, max_size=6),
        spaces,
    )


def members(values):
    return st.builds(
        "{}{}:{}".format, strings | tokens | st.sampled_from(['"a"', '"\\u0061"', '"b"']), spaces, values
    )


documents = st.recursive(
    number_texts | coordinates | strings | tokens | words | bracketed("[]", coordinates),
    lambda inner: bracketed("[]", inner) | bracketed("{}", members(inner)),
    max_leaves=25,
).map(lambda text: text.encode("utf-8", "surrogatepass"))
# Tiny chunks put the cuts, and the nested tables, everywhere.
chunk_sizes = st.sampled_from([16, 23, 64, 200, _core.CHUNK_BYTES])
indexes = st.sampled_from([{}, {"a": ["b"], "": ["a"]}])


def imported(path, content, chunk_bytes=_core.CHUNK_BYTES, indexed=None, threads=2):
    path.write_bytes(content)
    descriptor = memory_file("test")
    try:
        _core.import_json(
            bytes(path), descriptor, b"store", indexed or {}, threads, chunk_bytes, lambda _: None
        )
        return _core.open_store(descriptor, b"store", False)
    finally:
        os.close(descriptor)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.json"


@settings(max_examples=400)
@given(documents, chunk_sizes, indexes)
def test_any_document_reads_as_json_reads_it(path, content, chunk_bytes, indexed):
    assert exact(imported(path, content, chunk_bytes, indexed).whole()) == exact(json.loads(content))


@settings(max_examples=500)
@given(documents, chunk_sizes, indexes, st.randoms(use_true_random=False))
def test_mangled_document_is_refused_just_when_json_refuses_it(path, content, chunk_bytes, indexed, random):
    at = random.randrange(len(content))
    inserted = random.choice([b"", *(bytes([byte]) for byte in b'",:[]{}\\0.e-x \xc3\x0c')])
    content = content[:at] + inserted + content[at + random.choice([0, 1, 1, 10**6]) :]
    try:
        expected = json.loads(content)
    except ValueError:
        with pytest.raises(onecopy.Error, match=r"data.json: line \d+, column \d+: "):
            imported(path, content, chunk_bytes, indexed)
    else:
        assert exact(imported(path, content, chunk_bytes, indexed).whole()) == exact(expected)


@needs_data
def test_every_real_file_reads_as_json_reads_it():
    paths = sorted(DATA.rglob("*.json"))
    assert len(paths) > 50
    for path in paths:
        assert exact(open_json(str(path)).root.whole()) == exact(json.loads(path.read_bytes())), path


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]) + bytes(9)]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_encodings_and_gzip_give_the_same_store_as_plain_text(path, encoding, pack):
    text = json.dumps([{"name": "é😀中", "id": i} for i in range(20_000)], ensure_ascii=False)
    assert imported(path, pack(text.encode(encoding))).identity == imported(path, text.encode()).identity


def test_bytes_do_not_depend_on_the_number_of_threads(path):
    content = json.dumps({"a": [{f"k{i % 700}": [i / 4, i], "b": i} for i in range(30_000)]}).encode()
    assert len({imported(path, content, 1000, {"a": ["b"]}, threads).identity for threads in (1, 2, 7)}) == 1


def test_repeated_key_in_a_table_keeps_first_place_and_last_value(path):
    path.write_text('{"a": 1, "b": 2, "a": 3}')
    store = open_json(str(path))
    shared = container_over(store, store.root)
    assert (list(shared.items()), len(shared), shared["a"]) == ([("a", 3), ("b", 2)], 2, 3)


def test_string_larger_than_a_chunk(path):
    document = {"data": "x" * 3_000_000, "next": [1]}
    assert imported(path, json.dumps(document).encode()).whole() == document


@pytest.mark.parametrize("chunk_bytes", [16, _core.CHUNK_BYTES])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1, column 1: expected a value, found the end of the file"),
        ('{"é": [1,\r\n "é" 3]}'.encode(), "line 2, column 6: expected ',' or ']', found '3'"),
        ('[1,\n"é" 3]'.encode("utf-16"), "line 2, column 5: expected ',' or ']'"),
        (b'{"a": [1, 2,\n]}', "line 2, column 1: expected a value, found ']'. Look for a comma"),
        (b'{"images": [{"id": 1}, {"id"', "line 1, column 29: expected ':', found the end of the file"),
        (b'["abc', "line 1, column 2: the string that starts here never ends"),
        (b"{'a': 1}", "column 2: expected a key in double quotes, found '''. JSON needs double quotes"),
        (
            b'{"a": 1}\n{"a": 2}',
            "line 2, column 1: expected the end of the file, found '{'. If this is JSON Lines",
        ),
        (b'["C:\\data"]', "column 5: a backslash starts no valid escape"),
        ('["café"]'.encode("latin-1"), "column 6: byte 0xe9 is not valid text here. Save the file as UTF-8"),
        (b"PK\x03\x04" + bytes(2_000_000), "This is not a JSON file"),
        (b"[" * 2_000_000, "column 1001: lists and objects nest deeper than the limit of 1000"),
        (b"[" + b"9" * 5000 + b"]", "column 2: an integer has more than the limit of 4300 digits"),
        (gzip.compress(b"[" + b"1," * 9999 + b"1]")[:-9], "the gzip data is damaged"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_broken_json_names_file_place_and_cause(path, content, message, chunk_bytes):
    with pytest.raises(onecopy.Error, match=f"^{path_pattern(path)}: .*{re.escape(message)}"):
        imported(path, content, chunk_bytes)


def test_first_of_several_errors_is_the_one_reported(path):
    lines = ["1,"] * 400_000
    lines[200_000] = lines[390_000] = "x,"
    with pytest.raises(onecopy.Error, match="line 200002, column 1"):
        imported(path, ("[\n" + "\n".join(lines) + "1]").encode(), threads=4)


@pytest.mark.parametrize("chunk_bytes", [16, _core.CHUNK_BYTES])
def test_nesting_at_the_limit_is_read(path, chunk_bytes):
    value, depth = imported(path, b"[" * 1000 + b"]" * 1000, chunk_bytes).whole(), 1
    while value:
        [value], depth = value, depth + 1
    assert depth == 1000


flat_values = st.recursive(
    number_texts
    | coordinates
    | tokens
    | st.sampled_from(['"plain text"', '""', "true", "false", "null", "7"]),
    lambda inner: bracketed("[]", inner),
    max_leaves=4,
)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["a", "b", "k" * 40]), min_size=1, max_size=3),
    st.lists(flat_values, min_size=9, max_size=9),
    spaces,
    st.just((0, b""))
    | st.tuples(st.integers(0, 999), st.sampled_from([bytes([c]) for c in b'",]}\\1 .e\xc3\x01'])),
)
def test_records_written_alike_read_as_json_reads_them_even_when_damaged(path, keys, values, space, damage):
    records = [",".join(f'{space}"{key}":{space}{values.pop()}' for key in keys) for _ in range(3)]
    content = ("[{" + f"}},{space}{{".join(records) + "}]").encode()
    at = damage[0] % len(content)
    content = content[:at] + damage[1] + content[at + len(damage[1]) :]
    try:
        expected = json.loads(content)
    except ValueError:
        with pytest.raises(onecopy.Error, match="line"):
            imported(path, content, indexed={"": ["a"]})
        return
    table = imported(path, content, indexed={"": ["a"]})
    assert exact(table.whole()) == exact(expected)
    for row, record in enumerate(expected):
        if not isinstance(record.get("a"), list | None):
            assert row in _core.field_index(table, "a").find(record["a"])


polygons = bracketed("[]", st.from_regex(r"(0|[1-9][0-9]{0,4})\.[0-9]{1,2}", fullmatch=True))


def assert_stored_as_by_the_other_parsers(path, polygon):
    """A key with an escape keeps a record from the parser that has a loop of its own for polygons."""
    plain, escaped = (f'[{{"{key}": [{polygon}], "b": {polygon}}}]'.encode() for key in ("a", "\\u0061"))
    try:
        expected = json.loads(plain)
    except ValueError:
        with pytest.raises(onecopy.Error, match="line"):
            imported(path, plain)
        return
    assert exact(imported(path, plain).whole()) == exact(expected)
    assert imported(path, plain).identity == imported(path, escaped).identity


@settings(max_examples=200)
@given(polygons)
def test_polygons_are_stored_alike_by_every_parser(path, polygon):
    assert_stored_as_by_the_other_parsers(path, polygon)


def test_polygon_with_an_unusual_number_or_length(path):
    odd = "0.0 00.5 01.25 .25 1. 1.e1 1.5e1 1.25E1 1.5.5 1.255 -1.25 7 99999.9 99999.99 123456.5 1.5é null"
    for number in odd.split():
        for polygon in (f"[{number}]", f"[{number},1.25]", f"[1.25,{number}]", f"[1.25,{number} ,2.5]"):
            assert_stored_as_by_the_other_parsers(path, polygon)
    assert_stored_as_by_the_other_parsers(path, "[1.25,2.5,]")
    for length in (2047, 2048, 2049):
        assert_stored_as_by_the_other_parsers(path, json.dumps([i / 4 for i in range(length)]))
