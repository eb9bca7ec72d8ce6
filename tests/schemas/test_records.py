import base64
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import from_json, to_json

from poemflow.schemas.errors import BadInput
from poemflow.schemas.records import MAX_METADATA_BYTES, MAX_RECORD_BYTES, read_record, stated_id

FILE = b"\x89PNG" + bytes(range(256))[::-1]
ENCODED = base64.b64encode(FILE).decode()
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)

any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=8,
)


def as_json(**fields):
    return json.dumps({"image": ENCODED, **fields}).encode()


def refusal(value, **headers):
    with pytest.raises(BadInput) as caught:
        read_record(value, headers)
    return caught.value


def test_a_file_takes_its_fields_from_the_headers():
    headers = {"id": "größe".encode(), "source": None, "metadata": b'{"lot": 7}', "other": b"\xff"}
    record, file = read_record(FILE, headers)
    assert (record.id, record.source, record.metadata, file) == ("größe", None, {"lot": 7}, FILE)


def test_json_fields_outrank_headers_and_nulls_fall_back():
    value = as_json(id="a", source=None, parts=["saliency"], exemplar_count=0.0, later_field=1)
    record, file = read_record(value, {"id": b"b", "source": b"cam"})
    assert (record.id, record.source, file) == ("a", "cam", FILE)
    assert (record.parts, record.exemplar_count) == ({"saliency"}, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_reads_alike_however_it_was_saved(encoding):
    text = json.dumps({"id": "größe", "image": ENCODED}, indent=2, ensure_ascii=False)
    record, file = read_record(f"\r\n{text}\r\n\r\n".replace("\n ", "\r\n\t").encode(encoding), {})
    assert (record.id, file) == ("größe", FILE)


@pytest.mark.parametrize(
    "spelling",
    [
        f"data:image/png;base64,{ENCODED}",
        base64.encodebytes(FILE).decode().replace("\n", "\\r\\n"),
        base64.encodebytes(FILE).decode(),  # line breaks pasted into the string as they are
        base64.urlsafe_b64encode(FILE).decode(),
        ENCODED.rstrip("="),
    ],
)
def test_base64_reads_alike_however_it_was_spelled(spelling):
    assert read_record(f'{{"image": "{spelling}"}}'.encode(), {})[1] == FILE


@pytest.mark.parametrize(
    ("value", "code", "named"),
    [
        (None, "empty", "null"),
        (b"", "empty", "empty"),
        (as_json()[:-5], "bad_json", "not valid JSON"),
        (as_json() + b"\n" + as_json(), "bad_json", "Extra data"),
        (b"[" + as_json() + b"]", "bad_json", "one object a record"),
        (b'{"metadata": ' + b"[" * 100_000, "bad_json", "nested too deeply"),
        (as_json(metadata=json.loads('{"a":' * 40 + "1" + "}" * 40)), "bad_field", "32 deep"),
        (b"{}", "bad_field", "image"),
        (as_json(image=5), "bad_field", "image"),
        (as_json(id=5), "bad_field", "id"),
        (as_json(id="\ud800"), "bad_field", "id"),
        (as_json(source="s" * 1025), "bad_field", "1024"),
        (as_json(metadata="text"), "bad_field", "metadata"),
        (as_json(metadata={"x": float("nan")}), "bad_field", "not plain JSON"),
        (as_json(exemplar_count=21), "bad_field", "20"),
        (as_json(exemplar_count=True), "bad_field", "exemplar_count"),
        (as_json(parts=["salience"]), "bad_field", "saliency"),
        (as_json(version=2, image={"new": "form"}), "newer_version", "up to version 1"),
        (as_json(image="scans/1.png"), "bad_base64", "not a path"),
        (as_json(metadata={"x": "x" * MAX_METADATA_BYTES}), "metadata_too_large", "64 KiB"),
        (bytes(MAX_RECORD_BYTES + 1), "record_too_large", "8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_gets_a_code_and_its_cause(value, code, named):
    error = refusal(value)
    assert error.code == code
    assert named in error.reason


def test_bad_headers_are_named():
    assert "id header is not UTF-8" in refusal(FILE, id=b"\xff").reason
    assert "metadata header is not valid JSON" in refusal(FILE, metadata=b"{").reason


def test_millions_of_tiny_values_are_refused_unparsed():
    value = b'{"metadata": {"x": [' + b"[]," * 2_000_000 + b"[]]}}"
    tracemalloc.start()
    code = refusal(value).code
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert code == "metadata_too_large"
    assert peak < len(value)


def test_a_broken_record_keeps_its_id():
    assert stated_id(as_json(id="a", image=5, version=9), {"id": b"b"}) == "a"
    assert stated_id(b"{broken", {"id": b"b"}) == "b"
    assert stated_id(as_json(id=["not text"]), {}) is None


@SEEDED
@given(
    st.dictionaries(
        st.sampled_from(
            ["version", "id", "source", "metadata", "exemplar_count", "parts", "image"]
        ),
        any_json,
        max_size=2,
    ).map(lambda fields: as_json(**fields))
    | st.binary(max_size=20).map(lambda tail: b"{" + tail),
    st.dictionaries(
        st.sampled_from(["id", "source", "metadata"]), st.none() | st.binary(max_size=8), max_size=1
    ),
)
def test_any_record_is_refused_or_comes_out_as_the_same_json(value, headers):
    (stated_id(value, headers) or "").encode()
    try:
        record, _ = read_record(value, headers)
    except BadInput:
        return
    passed_through = [record.id, record.source, record.metadata]
    assert from_json(to_json(passed_through), allow_inf_nan=False) == passed_through


@SEEDED
@given(st.binary(min_size=1), st.booleans(), st.booleans())
def test_any_file_survives_base64(file, url_safe, padded):
    text = (base64.urlsafe_b64encode if url_safe else base64.b64encode)(file).decode()
    assert read_record(as_json(image=text if padded else text.rstrip("=")), {})[1] == file
