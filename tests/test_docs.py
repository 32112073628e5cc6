"""The manual's generated page, example study and links."""

import importlib
import itertools
import re
import shlex
from pathlib import Path

import keras
import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from tfinv.cli import app
from tfinv.studies.records.shelf import Shelf
from tfinv.studies.study_file import read_study

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def text_of(path):
    return path.read_text("utf-8")


@pytest.fixture(scope="module")
def maker():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "scripts" / "results")
        return importlib.import_module("make_pages")


@pytest.fixture(scope="module")
def shelf(maker):
    return Shelf(maker.records.RECORDS)


@pytest.fixture(scope="module")
def studies(maker, shelf):
    return maker.read_studies(shelf)


def test_the_results_pages_are_what_the_records_give(maker, studies, shelf):
    for path, text in maker.pages(studies, shelf).items():
        assert text_of(path) == text, "run `make results`"
    drawn = [plot for plot in maker.plots.PLOTS if plot.can_draw(studies[plot.study])]
    assert {path.name for path in maker.FIGURES.glob("*.svg")} == set(
        map(maker.plots.file_of, drawn)
    )


def test_a_plot_sets_our_figures_beside_the_published_ones(maker, studies):
    cnn_panel, _ = maker.plots.AccuracyOnGti().draw(studies["gti"]).axes
    drawn = {each.get_label(): dict(each[0].get_xydata()) for each in cnn_panel.containers}
    error = maker.Figures(studies).row("gti", "The CNN", "CNN 10%", "gti.error").value
    assert drawn["ours, alone"][10] == pytest.approx(1 - error)
    assert drawn["published"][10] == pytest.approx(1 - 0.2463)


def test_the_committed_records_are_small_and_all_of_use(maker, shelf):
    files = list(maker.records.RECORDS.glob("*"))
    assert sum(path.stat().st_size for path in files) < 10_000_000
    requests = [header.request for header in shelf.headers().values()]
    assert len(set(requests) & maker.records.requests(shelf)) == len(files)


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
    files = [*(ROOT / "tfinv").rglob("*.py"), *(ROOT / "tests").rglob("*.py")]
    source = "".join(map(text_of, files))
    entries = re.findall(r"```python\n(.*?)```", text_of(DOCS / "development.md"), re.DOTALL)
    assert len(entries) >= 3
    assert [entry for entry in entries if entry not in source] == []


def commands_in(page):
    """Returns each tfinv command of a page's shell examples, as its arguments."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text_of(page), re.DOTALL)).replace("\\\n", " ")
    lines = (shlex.split(line, comments=True) for line in re.findall(r"(?m)^tfinv (.*)", blocks))
    return [
        list(itertools.takewhile(lambda word: word not in ("&&", "|", "&"), line)) for line in lines
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_in_the_manual_has_only_real_options(page):
    commands = typer.main.get_group(app).commands
    for name, *arguments in commands_in(page):
        commands[name].make_context(name, arguments)


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.usefixtures("blank_figures", "counted_time")
def test_the_tutorial_runs(tmp_path, monkeypatch, random):
    """A tiny model stands in for the one that it downloads, and blots for the photos."""
    monkeypatch.chdir(tmp_path)
    for index in range(600):
        split = "test" if index < 300 else "train"
        name, column = [("daisy", 4), ("rose", 6)][index % 2]
        (folder := tmp_path / "photos" / split / name).mkdir(parents=True, exist_ok=True)
        image = np.zeros((12, 12), "uint8")
        image[3:9, 5:7] = random.integers(60, 90, (6, 2))
        image[5:7, column : column + 2] = 255
        original = Image.fromarray(image).resize((24, 24), Image.Resampling.NEAREST)
        original.convert("RGB").save(folder / f"{index}.png")
    (function,) = re.findall(r"```python\n(.*?)```", text_of(DOCS / "tutorial.md"), re.DOTALL)
    Path("camera.py").write_text(function)
    layers = [
        keras.layers.Flatten(),
        keras.layers.Dense(16, activation="relu"),
        keras.layers.Dense(7),
    ]
    keras.Sequential([keras.Input((12, 12, 3)), *layers]).save("pretrained.keras")
    stand_ins = {"hf://timm/resnet18.a1_in1k": "pretrained.keras", "160": "12"}
    *steps, serving = commands_in(DOCS / "tutorial.md")
    for step in steps:
        done = CliRunner().invoke(app, [stand_ins.get(word, word) for word in step])
        assert done.exit_code == 0, done.output
    assert sorted(path.parent.name for path in Path(serving[1]).glob("*/1")) == ["fixed", "mine"]
