import doctest
from pathlib import Path

import tfinv.layers

PAGE = Path(__file__).parents[2] / "docs" / "layers.md"


def test_the_page_has_an_example_of_each_layer_and_all_of_them_hold():
    examples = doctest.DocTestParser().get_examples(PAGE.read_text("utf-8"))
    code = "".join(example.source for example in examples)
    assert [name for name in tfinv.layers.__all__ if f"{name}(" not in code] == []
    assert doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8").failed == 0
