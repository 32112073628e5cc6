"""Properties of request bodies: any bytes get a result or a 4xx, and no array is misread."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tfinv.server.json_values import Json
from tfinv.server.limits import RefusedError

SOUND = [
    ("grey:predict", {"instances": [[[[0.5]] * 8] * 8]}),
    ("grey:predict", {"signature_name": "serve_bytes", "inputs": [{"b64": "UDUgMSAxIDI1NSBB"}]}),
    ("foreign:predict", {"signature_name": "repeat", "instances": [{"count": 2, "text": "1"}]}),
    ("foreign:predict", {"signature_name": "scalars", "inputs": {"x": 1.5, "negate": False}}),
    ("foreign:predict", {"signature_name": "dense", "inputs": [[1, 2], [3, 4]]}),
    ("line:regress", {"signature_name": "value", "context": {}, "examples": [{"x": [1.0]}]}),
    ("line:classify", {"signature_name": "named", "examples": [{"x": 1.0, "word": "a"}]}),
]
TOKENS = [*(bytes([byte]) for byte in b'[]{}",:\\-.eE0 \xff\x00'), b"NaN", b"null", b"\\ud800"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["b64", "x", "count", "text"]), inner, max_size=2)
    ),
    max_leaves=6,
)


def with_one_value_replaced(draw, value):
    if not isinstance(value, list | dict) or not value or draw(st.integers(0, 3)) == 3:
        return draw(VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = with_one_value_replaced(draw, value[key])
    return changed


@st.composite
def requests(draw):
    """Draws a sound request with another value in it, or other bytes, or bytes alone."""
    path, content = draw(st.sampled_from(SOUND))
    body = json.dumps(content).encode()
    start = draw(st.integers(0, len(body)))
    inserted = draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
    spliced = body[:start] + inserted + body[start + draw(st.integers(0, 3)) :]
    replaced = json.dumps(with_one_value_replaced(draw, content)).encode()
    return path, draw(st.sampled_from([replaced, replaced, spliced, draw(st.binary())]))


def test_the_requests_that_are_varied_are_sound(server):
    assert {server.ask(f"/v1/models/{path}", body)[0] for path, body in SOUND} == {200}


@settings(max_examples=200)
@given(requests(), st.sampled_from(["plain", "plain", "gzip", "said to be gzip"]))
def test_any_body_gets_a_result_or_a_4xx(server, asked, encoding):
    path, body = asked
    headers = {} if encoding == "plain" else {"Content-Encoding": "gzip"}
    body = gzip.compress(body) if encoding == "gzip" else body
    status, answer = server.ask(f"/v1/models/{path}", body, headers)
    assert status == 200 or 400 <= status < 500, server.log[-3:]
    assert (list(answer) == ["error"]) == (status != 200)


def read(text, dtype):
    return Json.of_body(text.encode()).array("x", np.dtype(dtype))


@settings(max_examples=100)
@given(
    arrays.arrays(
        st.sampled_from(["float16", "float32", "float64", "int8", "int64", "uint64", "bool"]),
        arrays.array_shapes(min_dims=0, max_dims=4, max_side=3),
    ),
    st.sampled_from([None, 1]),
)
@example(np.array([np.nan, -np.inf, np.inf, 1e-30]), None)
@example(np.arange(300_000).reshape(3, -1), None)  # more than Arrow is given at once
def test_an_array_is_read_back_exactly(array, indent):
    text = json.dumps(array.tolist(), indent=indent)
    np.testing.assert_array_equal(read(text, array.dtype), array, strict=True)


@settings(max_examples=200)
@given(st.recursive(st.integers(0, 9), lambda inner: st.lists(inner, max_size=3), max_leaves=12))
@example([[1, 2], [3], [4, 5, 6]])
@example([[1], []])
@example([[], [1]])
def test_lists_are_refused_just_when_numpy_finds_them_ragged(lists):
    try:
        expected = np.array(lists, "int32")
    except ValueError:
        with pytest.raises(RefusedError, match="all of one shape"):
            read(json.dumps(lists), "int32")
    else:
        np.testing.assert_array_equal(read(json.dumps(lists), "int32"), expected, strict=True)


@given(st.lists(st.text(st.sampled_from('\\"[]{},NaE u0é'), max_size=20), min_size=1, max_size=3))
def test_strings_are_read_back_whatever_they_hold(strings):
    document = Json.of_body(json.dumps({"x": strings, "y": float("nan")}).encode())
    found = document.fields("it")["x"].array("x", np.dtype(object))
    assert [value.decode() for value in found] == strings


def test_numbers_that_look_like_the_stand_ins_stay_numbers():
    found = read("\ufeff[0E0, 10E0, NaN, 1E2, -Infinity]", "float32")
    np.testing.assert_array_equal(found, [0, 10, np.nan, 100, -np.inf])
    for text in ("[1NaN]", "[1Infinity]", "[nan]"):
        with pytest.raises(RefusedError):
            read(text, "float32")
