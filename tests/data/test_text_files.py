import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tfinv import InputError
from tfinv.data.text import read_text

WORDS = ["cat", "café", "grün", "ß", "œuf", "½", "€uro", "“q”", "a—b", "ÉÉÉ", "__--__", "ÿ"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(words=st.lists(st.sampled_from(WORDS)))
@example(words=["img/0.jpg,€uro"])
def test_text_reads_as_it_was_written(encoding, tmp_path_factory, words):
    path, text = tmp_path_factory.getbasetemp() / "names.txt", "\r\n".join([*words, ""])
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_bytes_of_no_known_encoding_are_refused(tmp_path):
    (tmp_path / "names.txt").write_bytes("猫、犬".encode("shift_jis"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(tmp_path / "names.txt")
