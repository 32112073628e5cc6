"""Any bytes as a study file give a study or an InputError."""

import contextlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tfinv import InputError
from tfinv.studies.study_file import read_study

VALID = {
    "format": "2",
    "title": '"Mine"',
    "data": '"digits"',
    "seeds": "[0, 1]",
    "models.preset": '"cnn"',
    "models.name": '"cnn"',
    "models.set.filters": "[4, 8, 8]",
    "models.set.pool_size": "2",
    "transforms.translate": "2",
    "transforms.scale": "[1, 2]",
    "train.recipe": '"mouton"',
    "train.epochs": "2",
    "train.limit": "100",
    "train.classes": "[0, 1]",
    "train.image_size": "[28, 28]",
    "measure.translate": "2",
    "measure.limit": "10",
    "measure.skip": '"all"',
    "measure.joint": "[3, 5]",
    "published.source": '"Table 1"',
    "published.figure": '"translate.ptop1"',
    "published.values.cnn": "0.5",
    "claims.text": '"So it is"',
    "claims.figure": '"translate.ptop1"',
    "claims.holds_if": '"cnn < 0.5"',
    "cpu_leaves_out": "[]",
    "quick.seeds": "1",
    "quick.use": '"cnn"',
    "quick.set.units": "[8]",
    "quick.train.epochs": "1",
    "quick.train.limit": "50",
}
NUMBERS = ["0", "-1", "1.5", "nan", "inf", "1e308", "9" * 30, "9" * 400, "9" * 5000]
TEXTS = ['""', '"x"', '"10%"', '"nan%"', '"~nobody-at-all"', r'"\u0000"', f'"{"9" * 5000}"']
OTHERS = ["true", "1979-05-27", "[]", "[[]]", "[1, 'x']", "[[1], {}]", "{}", "{ x = 1 }"]
CHANGES = st.dictionaries(
    st.sampled_from(list(VALID)), st.sampled_from(NUMBERS + TEXTS + OTHERS), min_size=1, max_size=2
)


def study_with(changes):
    return "\n".join(f"{key} = {value}" for key, value in (VALID | changes).items()).encode()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "any.toml"

    def read_bytes(content):
        path.write_bytes(content)
        return read_study(path, "quick")

    return read_bytes


def test_the_file_that_is_damaged_below_is_valid(read):
    assert len(read(study_with({})).runs) == 1


@settings(max_examples=100)
@given(st.binary(), st.integers(0, len(study_with({}))), st.integers(0, 1000))
def test_any_bytes_in_place_of_any_part(read, noise, start, length):
    valid = study_with({})
    with contextlib.suppress(InputError):
        assert read(valid[:start] + noise + valid[start + length :]).runs


@settings(max_examples=300)
@given(CHANGES)
@example({"seeds": "9" * 5000})
@example({"data": '"~nobody-at-all"'})
@example({"data": f'"{"x" * 5000}"'})
@example({"quick.train.epochs": '"x"'})
def test_any_value_for_any_key(read, changes):
    with contextlib.suppress(InputError):
        assert read(study_with(changes)).runs
