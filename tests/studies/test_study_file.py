"""Reading study files: sweeps, budgets, mistakes, and the built-in studies."""

import numpy as np
import pytest

from tfinv import InputError
from tfinv.studies.budget import trainable_as
from tfinv.studies.study_file import builtin_studies, read_study

SHORT = 'data = "digits"\nmodels = ["mlp", "cnn"]\n'
CLAIM = "[[claims]]\ntext = 'So it is'\n"


@pytest.fixture
def read(tmp_path):
    def written(text, encoding="utf-8", **options):
        (tmp_path / "mine.toml").write_text(text, encoding)
        return read_study(tmp_path / "mine.toml", **options)

    return written


def test_lists_sweep_and_name_their_configurations(read):
    study = read(
        """data = "digits"
        seeds = [3, 4]
        transforms = [{}, { scale = [0.8, 1.2] }]
        [[models]]
        preset = "cnn"
        name = "pool {pool_size}"
        set = { pool_size = [2, 3], filters = [4, 4, 4], units = [[8], [8, 8]] }
        """
    )
    configurations = study.experiments[0].configurations
    plain = [f"pool {size} units={units}" for size in (2, 3) for units in ("8", "8,8")]
    assert [c.name for c in configurations] == plain + [f"{n} scale=0.8,1.2" for n in plain]
    last = configurations[-1].runs[-1]
    assert (len(study.runs), last.seed, last.recipe.scale) == (16, 4, (0.8, 1.2))
    assert [last.options[key] for key in ("pool_size", "filters", "units")] == [
        3,
        (4, 4, 4),
        (8, 8),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(SHORT.replace("\n", "\r\n"), encoding) == read(SHORT)


def test_data_lies_beside_the_file_or_where_the_caller_says(read, tmp_path):
    (tmp_path / "sets").mkdir()
    np.savez(path := tmp_path / "sets" / "own.npz")
    for study in (
        read("data = 'sets\\own.npz'\nmodels = 'mlp'"),
        read(SHORT, data={"digits": path, "cifar10": "unused"}),
    ):
        assert study.runs[0][1].source.location == str(path)
    with pytest.raises(InputError, match="Did you mean 'digits'"):
        read(SHORT, data={"digit": path})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHORT + "seed = [1]", "mine.toml, seed: Unknown key 'seed'. Did you mean 'seeds'?"),
        (SHORT + "train.epoch = 1", "train.epoch: Unknown key 'epoch'. Did you mean 'epochs'?"),
        (SHORT + "train.batch_size = 0", "batch_size must be a whole number"),
        (SHORT + "train.rotate = []", "The list of rotate is empty"),
        (SHORT + "train = 3", "train: Expected a table, not 3"),
        (SHORT + "transforms = [{ rotat = 3 }]", "transforms[1].rotat: Unknown key"),
        (SHORT + "measure.rotate = 400", "measure: rotate must be a number from 0 to 180"),
        (SHORT + "measure.gti = 'no'", "gti must be true or false"),
        (SHORT + "seeds = [1, 1]", "each seed once"),
        (SHORT + "format = 3", "Upgrade tfinv"),
        (SHORT + "seeds = [", "not valid TOML"),
        (SHORT + f"seeds = {list(range(6000))}", "limit of 10,000 runs"),
        (SHORT + "[[quick]]\nset.filter = 1", "Did you mean 'filters'?"),
        (
            SHORT + CLAIM + "figure = 'ptop1'\nholds_if = 'cn < mlp'",
            "claims[1].holds_if: Unknown model 'cn'",
        ),
        (
            SHORT + CLAIM + "figure = 'flip.mcs'\nholds_if = 'cnn < mlp'",
            "figure: flip.mcs will not",
        ),
        (SHORT + CLAIM + "figure = 'mcs'\nholds_if = 'cnn == 0'", "Only ptop1 can be counted"),
        (SHORT + CLAIM + "figure = 'ptop1'\nholds_if = 'cnn = 0'", "Give comparisons"),
        (SHORT + "cpu_leaves_out = 'stn*'", "cpu_leaves_out: Unknown model 'stn*'"),
        (SHORT + "[[published]]\nsource = 'x'\nfigure = 'mcs'", "mcs is on several curves"),
        ("models = ['mlp']", "data: It is missing"),
        ("data = 'digits'", "models: There is none"),
        ("data = 'digits'\nmodels = ['mlp', 'cnm']", "models[2].preset: Unknown preset 'cnm'. Did"),
        ("data = 'digits'\nmodels = ['mlp', 'mlp']", "Two are called 'mlp'"),
        ("data = 'digits'\nmodels = { preset = 'cnn', set.blurr = 1 }", "Did you mean 'blur'?"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_key(read, text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert message in str(caught.value)


def test_the_quick_budget_says_just_what_it_cut_and_keeps_the_sweep(read):
    text = """data = "digits"
        seeds = [0, 1]
        models = { preset = "mlp", set = { units = [[8], [16]] } }
        train = { epochs = 2 }
        [[quick]]
        seeds = 1
        set = { units = [4], dropout = 0.5 }
        train = { epochs = 5, limit = 50 }
        """
    assert read(text).cuts == []
    quick = read(text, budget="quick")
    assert [(run.options["units"], run.recipe.epochs) for _, run in quick.runs] == [
        ((8,), 2),
        ((16,), 2),
    ]
    assert quick.cuts == [
        "mlp on digits: seeds 1 (not 2); training images 50 (not all); dropout 0.5 (not 0)"
    ]


@pytest.mark.parametrize("name", builtin_studies())
def test_a_builtin_study_is_the_full_protocol_at_the_papers_budget(name):
    paper, quick = read_study(name, "paper"), read_study(name)
    assert (paper.cuts, bool(quick.cuts)) == ([], True)
    claims = [claim for experiment in paper.experiments for claim in experiment.claims]
    assert {bool(claim.source) for claim in claims} == {
        name not in ("beyond", "layers", "rotation-and-size")
    }
    for claim in claims:
        terms = [term for each in claim.comparisons for term in (each.low, each.high)]
        has_margin = any(term.model and term.offset for term in terms)
        assert "is ours" in claim.note or not (has_margin and claim.source)
    assert {run.seed for _, run in paper.runs} == {0, 1, 2}
    for _, run in paper.runs if name not in ("gti", "rotation-and-size") else ():
        is_cifar = run.source.location == "cifar10"
        assert (run.recipe.name, run.limit) == ("mouton", None)
        assert run.recipe.epochs == (200 if is_cifar else 100)
        assert run.pad == (10 if is_cifar else 0 if name == "dense-weights" else 6)


def test_claims_and_published_figures_at_the_top_go_to_the_experiments_that_fit(read):
    text = (
        SHORT
        + """
        measure = { translate = 2 }
        claims = { text = "So it is", figure = "ptop1", holds_if = "cnn < mlp" }
        published = { source = "Table 1", figure = "ptop1", values = { mlp = 0.5 } }
        experiments = [{ name = "both" }, { name = "one", models = ["mlp"] }]
        """
    )
    both, one = read(text).experiments
    assert [len(x) for x in (both.claims, both.published, one.claims, one.published)] == [
        1,
        1,
        0,
        1,
    ]
    assert str(both.claims[0].figure) == "translate.ptop1"
    with pytest.raises(InputError, match=r"claims\[1\]\.holds_if: Unknown model 'stn'"):
        read(text.replace("cnn <", "stn <"))


def test_a_study_trains_and_measures_on_every_kind(read):
    study = read(SHORT + "transforms = [{ flip = true, shear = 5 }]\nmeasure = { joint = [3, 5] }")
    assert (study.runs[0][1].recipe.flip, study.experiments[0].protocol.joint) == (True, (3, 5))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("measure.limit = 9", "'b' differs from 'a' in limit"),
        ("measure.edge = 'reflect'", "'b' differs from 'a' in edge"),
        ("train.classes = '0,1'", "'b' differs from 'a' in classes"),
        ("measure.translate = 1", "In 'b': translate.ptop1@2 will not be measured"),
    ],
)
def test_a_claim_spans_only_experiments_that_can_be_paired(read, other, message):
    text = f"""{SHORT}measure.translate = 2
        [[experiments]]
        name = "a"
        claims = {{ text = "So it is", figure = "ptop1", holds_if = "b: cnn < cnn" }}
        [[experiments]]
        name = "b"
        """
    (claim,) = read(text + "measure.translate = 3").experiments[0].claims
    assert [(term.experiment, term.model) for term in claim.terms] == [("b", "cnn"), ("a", "cnn")]
    with pytest.raises(InputError, match=message):
        read(text + other)


@pytest.mark.parametrize("name", sorted(builtin_studies().keys() - {"rotation-and-size"}))
def test_the_cpu_budget_cuts_only_epochs_and_training_images(name):
    pairs = zip(*(read_study(name, b).experiments for b in ("paper", "cpu")), strict=True)
    for paper, cpu in pairs:
        assert cpu.protocol == paper.protocol
        assert len(cpu.configurations) + len(cpu.left_out) == len(paper.configurations)
        assert len({(c.runs[0].recipe.epochs, c.runs[0].limit) for c in cpu.configurations}) < 2
        cut = {text.split()[0] for each in cpu.configurations for text in each.cuts}
        assert cut <= {"epochs", "extend", "training"}


def test_the_cpu_budget_prefers_bfloat16_where_there_is_one(read, monkeypatch, tmp_path):
    def precisions(text, budget="cpu"):
        _, run = read(text, budget=budget).runs[0]
        return [each.recipe.precision for each in trainable_as(run, budget)]

    monkeypatch.setattr("tfinv.backend._CPU_INFO", tmp_path / "cpuinfo")
    assert precisions(SHORT) == ["float32", "mixed_bfloat16"]
    (tmp_path / "cpuinfo").write_text("model name\t: A chip\nflags\t\t: avx2 amx_bf16\n")
    assert precisions(SHORT) == ["mixed_bfloat16", "float32"]
    assert precisions(SHORT, "paper") == ["float32"]
    assert precisions(SHORT + "cpu = { train.precision = 'float32' }") == ["float32"]


def test_a_rule_may_be_for_one_experiment(read):
    text = SHORT + "train.epochs = 9\nexperiments = [{ name = 'a' }, { name = 'b' }]\n"
    study = read(text + "cpu = { experiments = 'b', train.epochs = 1 }", budget="cpu")
    assert [e.configurations[0].runs[0].recipe.epochs for e in study.experiments] == [9, 1]
    with pytest.raises(InputError, match=r"cpu\[1\]\.experiments: Unknown experiment 'c'"):
        read(text + "cpu = { experiments = 'c' }")


def test_the_cpu_budget_says_what_it_leaves_out(read):
    text = SHORT + "cpu_leaves_out = 'c*'"
    assert read(text, budget="cpu").cuts == ["left out of mine: cnn"]
    assert len(read(text).runs) == 2
    with pytest.raises(InputError, match="leaves out all of mine"):
        read(SHORT + "cpu_leaves_out = '*'", budget="cpu")


def test_the_cpu_budget_keeps_the_training_times_of_rotation_and_size_equal():
    paper, cpu = (read_study("rotation-and-size", budget).runs for budget in ("paper", "cpu"))
    shares = [
        cut.recipe.epochs / full.recipe.epochs
        for (_, full), (_, cut) in zip(paper, cpu, strict=True)
    ]
    assert max(shares) < 1.05 * min(shares)


def test_a_presets_blur_and_a_blur_of_the_training_images_are_two_settings(tmp_path):
    (tmp_path / "study.toml").write_text("""
        data = "digits"
        models = [{ preset = "cnn", set = { blur = [0, 3] } }]
        transforms = [{ blur = 0 }, { blur = 1.5 }]
    """)
    runs = read_study(tmp_path / "study.toml").runs
    assert {each.name: (run.options["blur"], run.recipe.blur) for each, run in runs} == {
        f"cnn blur={own} train.blur={images:g}": (own, images)
        for own in (0, 3)
        for images in (0, 1.5)
    }
