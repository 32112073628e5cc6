"""The parsers that tfinv has itself give a result or an InputError, whatever they are fed."""

import contextlib
import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from image_trees import write_images

from tfinv import InputError
from tfinv.data.image_set import Selection
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.data.readers.idx import IdxReader
from tfinv.loading.class_labels import LARGEST_LABEL_FILE_BYTES, Labels, label_lines
from tfinv.results.requirements import Requirement
from tfinv.studies.schema import StudyFile

EXAMPLES = settings(max_examples=60)
MOST_MEMORY = 32 * 2**20


def text_of(*pieces):
    """Joins a format's own pieces with any others. Random bytes seldom pass the first check."""
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


def saved(texts):
    encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
    return st.builds(str.encode, texts, encodings) | st.binary(max_size=40)


@contextlib.contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MOST_MEMORY
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("any")
    write_images(root, "a.png", "1.png", "train/2.png", "test/2.png")
    return root


def idx(shape, content=b"", kind=8):
    return struct.pack(f">HBB{len(shape)}I", 0, kind, len(shape), *shape) + content


@st.composite
def idx_files(draw):
    shape = draw(st.lists(st.sampled_from([2, 1, 3, 0, 2**16, 2**32 - 1]), max_size=5))
    size = min(int(np.prod(shape, dtype=object)), 64) + draw(st.sampled_from([0, 0, 0, 1]))
    content = idx(shape, draw(st.binary(min_size=size, max_size=size)))
    content = gzip.compress(content, mtime=0) if draw(st.booleans()) else content
    return content[: draw(st.none() | st.integers(0, 40))]


@EXAMPLES
@given(
    images=st.just(idx((2, 3, 3), bytes(18))) | idx_files() | st.binary(max_size=30),
    labels=st.just(idx((2,), b"\0\1")) | idx_files(),
)
@example(images=idx((2**15, 2**9, 2**9)), labels=idx((2,), b"\0\1"))
@example(images=idx((1,) * 70, b"\0"), labels=idx((1,), b"\0"))
@example(images=idx((2, 3, 3), bytes(18)), labels=idx((0, 2**24)))
def test_idx_files(folder, images, labels):
    (folder / "train-images-idx3-ubyte").write_bytes(images)
    (folder / "train-labels-idx1-ubyte").write_bytes(labels)
    with in_little_memory(), contextlib.suppress(InputError):
        data = IdxReader(str(folder)).load("train")
        assert len(data.images) == len(data.labels) > 0
        assert data.labels.max() < len(data.class_names)


HEADERS = ["file", "id", "label", "split", "cat", "dog", "y", "0", "NA", ""]
CELLS = ["a.png", "/x/a.png", "C:\\A.PNG", "1", "2", "0", "1.0", "cat", "train", "test", "", '"']


@st.composite
def tables(draw):
    width = draw(st.integers(1, 4))

    def row(cells):
        return st.lists(cells, min_size=width, max_size=width + 1)

    cells = st.sampled_from(CELLS) | st.sampled_from(CELLS) | text_of(*CELLS, "\0", "../")
    rows = draw(st.lists(row(st.sampled_from(HEADERS)), max_size=2))
    rows += draw(st.lists(row(cells), max_size=3))
    return "\n".join(map(draw(st.sampled_from(",;\t")).join, rows))


@EXAMPLES
@given(content=saved(tables()))
@example(content=b"a.png,0000000001\na.png,0")
@example(content=b"a.png," + b"9" * 5000)
@example(content=b"/" + b"x" * 300 + b"/a.png,cat")
@example(content=b"/x" * 60_000 + b"/a.png,cat")
def test_csv_listings(folder, content):
    (folder / "list.csv").write_bytes(content)
    with contextlib.suppress(InputError):
        reader = CsvReader(str(folder / "list.csv"))
        list(reader.review(Selection()))
        listing = reader.index
        assert listing.entries
        assert {entry.label for entry in listing.entries} <= {None, *listing.class_names}
        assert len(set(listing.class_names)) == len(listing.class_names)


LABEL_PIECES = ["0 ", "1 ", "n01440764 ", "cat", ", ", "\n", *"[]{}:'", '"0"', '"a"', "1", "null"]


@EXAMPLES
@given(content=saved(text_of(*LABEL_PIECES)), suffix=st.sampled_from([".txt", ".json"]))
@example(content=b"9" * 5000 + b" cat\n0 dog", suffix=".txt")
@example(content=b"[" * 100_000, suffix=".json")
@example(content=b"{0: " + b"-" * 100_000 + b"1}", suffix=".txt")
@example(content=b'["\\ud800"]', suffix=".json")
@example(content=b"x" * 20_000 + b"\ny" * 1000, suffix=".txt")
def test_label_files(folder, content, suffix):
    (path := folder / f"labels{suffix}").write_bytes(content)
    with in_little_memory(), contextlib.suppress(InputError):
        lines = label_lines(path)
        names = Labels.parse(lines).names
        assert len(names) == len(lines) > 0
        assert "".join(names).encode()


def test_a_label_file_beyond_the_limits_is_refused(tmp_path):
    (path := tmp_path / "labels.txt").write_text("a\n" * 100_001)
    with pytest.raises(InputError, match="over 100,000 classes"):
        label_lines(path)
    with path.open("wb") as file:
        file.truncate(LARGEST_LABEL_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 16 MiB"):
        label_lines(path)


FIGURES = st.sampled_from(["ptop1", "rotate.mcs@30"]) | text_of("ptop1", "rotate", ".", "@", "3")
BOUNDS = st.sampled_from(["0.05", "90%"]) | text_of(*"019.-e% ", "e999", "nan")


@EXAMPLES
@given(text=st.tuples(FIGURES, st.sampled_from(["<", ">=", "="]), BOUNDS).map("".join) | st.text())
def test_requirements(text):
    with contextlib.suppress(InputError):
        requirement = Requirement.parse(text)
        assert abs(requirement.bound) <= 1
        assert requirement.sign in "".join(text.split())


def test_a_requirement_beyond_the_limit_is_refused():
    with pytest.raises(InputError, match="at most 200 characters"):
        Requirement.parse("ptop1<" + "1" * 100_000 + "x")


def test_a_character_that_toml_refuses_and_nobody_sees_is_shown(tmp_path):
    (tmp_path / "study.toml").write_text('data = "digits"\nseeds =\N{NO-BREAK SPACE}[0]', "utf-8")
    with pytest.raises(InputError, match=r"That line is 'seeds =\\xa0\[0\]'"):
        StudyFile.read(tmp_path / "study.toml")
