"""The manual's generated page, example study and links."""

import re
import runpy
from pathlib import Path

import pytest

from tfinv.studies.study_file import read_study

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def text_of(path):
    return path.read_text("utf-8")


def test_the_results_page_is_what_its_tables_give():
    maker = runpy.run_path(str(DOCS / "results" / "make_page.py"))
    studies = maker["read_studies"]()
    assert text_of(DOCS / "results.md") == maker["render"](studies), "run `make results`"
    assert text_of(ROOT / "README.md") == maker["readme"](studies), "run `make results`"


def test_the_readme_quotes_only_figures_of_the_results_page():
    figures = set(re.findall(r"\d+\.\d\d%", text_of(ROOT / "README.md")))
    assert figures
    assert figures <= set(re.findall(r"\d+\.\d\d%", text_of(DOCS / "results.md")))


def test_the_example_study_reads(tmp_path):
    blocks = re.findall(r"```toml\n(.*?)```", text_of(DOCS / "studies.md"), re.DOTALL)
    (tmp_path / "example.toml").write_text("".join(blocks))
    assert len(list(read_study(tmp_path / "example.toml").runs)) == 3 * 2 * 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target).lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


def test_the_entries_in_the_development_guide_are_the_real_ones():
    source = "".join(map(text_of, (ROOT / "tfinv").rglob("*.py")))
    entries = re.findall(r"```python\n(.*?)```", text_of(DOCS / "development.md"), re.DOTALL)
    assert len(entries) >= 3
    assert [entry for entry in entries if entry not in source] == []
