"""No kill, full disk or second writer costs what is stored, whichever command writes it."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import keras
import numpy as np
import pytest
from typer.testing import CliRunner

import tfinv
from tfinv import InputError
from tfinv.api.antialias import antialias_file
from tfinv.cli import app
from tfinv.loading.finding import find
from tfinv.loading.keras_file import save_model
from tfinv.repair import folder as repair_folder
from tfinv.results.row import Row
from tfinv.storage import Busy, current, locked, read_whole, updating
from tfinv.studies.store import RUN_FILES
from tfinv.training.fit import Fitting
from tfinv.training.loop.fit_loop import FitLoop

pytestmark = pytest.mark.usefixtures("blank_figures")

_GREYS = np.r_[0:50, 206:256] / 255  # no image is a copy of another
DATA = _GREYS[:, None, None, None] * np.ones((1, 4, 4, 1)), np.repeat([0, 1], 50)
_watchers = []


def _on_audit_event(event, arguments):
    """Python reports each of these before it makes the call."""
    is_write = event == "open" and isinstance(arguments[2], int) and arguments[2] & os.O_ACCMODE
    if _watchers and (is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")):
        folder, act = _watchers.pop()  # what `act` itself writes is not watched
        try:
            if str(arguments[0]).startswith(str(folder)):
                act()
        finally:
            _watchers.append((folder, act))


sys.addaudithook(_on_audit_event)


@contextmanager
def before_each_write(folder, act):
    _watchers.append((folder, act))
    try:
        yield
    finally:
        _watchers.clear()


def tiny(seed):
    keras.utils.set_random_seed(seed)
    layers = [keras.layers.MaxPooling2D(), keras.layers.Flatten(), keras.layers.Dense(2)]
    return keras.Sequential([keras.Input((4, 4, 1)), *layers], name="tiny")


def results(value):
    row = {"model": "m", "transform": "none", "range": 0, "metric": "accuracy", "value": value}
    return tfinv.Results([Row(**row, ci_low=0, ci_high=1)], {"kind/m": np.array([value])})


def train(out, seed=0, **options):
    options = {"options": {"units": (2,)}, "epochs": 1, "pad": 0, "verbose": False, **options}
    return tfinv.train("mlp", DATA, out=out, seed=seed, **options)


class Results:
    def write(self, out, version):
        results(version).save(out)

    def read(self, out):
        loaded, table = tfinv.Results.load(out), current(out / "results.csv").read_text()
        page = current(out / "report.html").read_text()
        in_page = int("100.00%" in page.split("<small>")[0])
        return {
            loaded.rows[0]["value"],
            int(loaded.arrays["kind/m"][0]),
            in_page,
            int(",1.0,0.0,1.0" in table),
        }


class Training:
    """It learns nothing, which saves most of the time and changes no write."""

    def write(self, out, version):
        epoch = {"loss": 1.0, "accuracy": 0.5}, 1e-3
        with (
            patch.object(FitLoop, "_train_epoch", return_value=epoch),
            patch.object(Fitting, "_right", return_value=np.ones(10, bool)),
        ):
            train(out, seed=version, epochs=1 + version, overwrite=True)

    def read(self, out):
        card = find(out).card
        epochs = len(current(out / "history.csv").read_text().splitlines()) - 1
        with np.load(current(out / "checkpoint.npz")) as checkpoint:
            saved_epochs = len(json.loads(str(checkpoint["header"]))["history"])
        in_model = tfinv.loading.keras_file.read_card(current(out / "model.keras")).seed
        return {card.seed, in_model, epochs - 1, saved_epochs - 1}


class Fixing:
    """Only its saving is repeated: nothing before that writes."""

    def __init__(self):
        images = np.random.default_rng(0).uniform(0, 0.1, (200, 4, 4, 1))
        images[::2, 0] = 1
        model = keras.Sequential(
            [keras.Input((4, 4, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
        )
        model.set_weights([np.outer(np.arange(16) < 4, [4, 0]), np.array([-8, 0])])
        self.repair = tfinv.fix(model, images, np.arange(200) % 2, turns=True, verbose=False)

    def write(self, out, version):
        record = replace(self.repair.record, seconds=version, file="model.keras")
        self.repair.results.record.repair = record
        card = replace(self.repair.card, seed=version)
        repair = replace(self.repair, card=card, splits={"test": [version]})
        with tempfile.TemporaryDirectory() as files:
            save_model(repair.model, Path(files, "model.keras"), card)
            repair_folder.save(repair, out, Path(files))

    def read(self, out):
        seed = find(out).card.seed
        record, split = (
            json.loads(current(out / f"{name}.json").read_text()) for name in ("run", "split")
        )
        reported = tfinv.Results.load(out).about["repair"]["seconds"]
        return {seed, record["repair"]["seconds"], *split["test"], reported}


class ExportingAVersion:
    def __init__(self):
        self.model = tiny(0)

    def write(self, out, version):
        tfinv.export(self.model, out)

    def read(self, out):
        newest = find(out)
        assert (newest.path / "variables" / "variables.index").exists()
        assert newest.card.class_names == ("0", "1")
        return {min(int(newest.path.name) - 1, 1)}


class ExportingAFile:
    def __init__(self):
        self.models = [tiny(0), tiny(1)]

    def write(self, out, version):
        names = [str(version), "other"]
        tfinv.export(self.models[version], out / "m.tflite", class_names=names, overwrite=True)

    def read(self, out):
        loaded, images = tfinv.load(out / "m.tflite"), DATA[0][-2:]
        errors = [np.abs(model(images) - loaded.predict(images)).max() for model in self.models]
        return {int(loaded.class_names[0]), int(np.argmin(errors))}


class Antialiasing:
    def __init__(self):
        self.model = tiny(0)

    def write(self, out, version):
        self.model.save(source := out.with_name("source.keras"))
        antialias_file(source, out / "m.keras", 3 + 2 * version, overwrite=True)

    def read(self, out):
        size = tfinv.load(out / "m.keras").model.layers[0].get_config()["kernel_size"]
        return {(np.ravel(size)[0] - 3) // 2}


@dataclass
class Updating:
    """The one writer that all of those go through, with no command around it."""

    files: tuple
    only: str = ""
    removed: str = ""

    def write(self, out, version):
        ours = [Path(name).parts[0] for name in (*self.files, self.removed) if name]
        with updating(out, ours, self.only) as staging:
            for name in self.files:
                plant(staging, name, str(version))
            if self.removed and version == 0:
                plant(staging, self.removed, "0")

    def read(self, out):
        parts = (Path(name).parts for name in self.files)
        found = {int(current(out / first).joinpath(*rest).read_text()) for first, *rest in parts}
        return found | {int(not current(out / self.removed).exists())} if self.removed else found


class AddingAVersion:
    def write(self, out, version):
        with updating(out, only=str(version + 1)) as staging:
            for name in ("saved_model.pb", "variables/variables.index"):
                plant(staging, f"{version + 1}/{name}", str(version))

    def read(self, out):
        newest = max(out.glob("[0-9]"))
        names = ("saved_model.pb", "variables/variables.index")
        return {int((newest / name).read_text()) for name in names}


STORAGE = [
    Updating(("run.json", "model.keras", "replacement/run.json"), removed="measured.json"),
    Updating(("m.onnx", "m.onnx.card.json"), only="m.onnx"),
    AddingAVersion(),
]
WRITERS = [Results, Training, Fixing, ExportingAVersion, ExportingAFile, Antialiasing]


def leftovers(folder):
    return [path.name for path in folder.rglob(".partial-*")]


def contents(folder):
    return {
        path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")
    }


def assert_a_full_disk_costs_nothing(writer, old, out, failing):
    """Fails one write or rename of a change to a copy of `old`, and returns what is then read."""
    shutil.rmtree(out)
    shutil.copytree(old, out)
    writes = itertools.count()

    def fail():
        if next(writes) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    with before_each_write(out, fail), suppress(OSError):
        writer.write(out, 1)
    assert next(writes) > failing
    found = writer.read(out)
    assert found in ({0}, {1})
    assert (out / "notes.txt").read_text() == "mine"
    return found


@pytest.mark.parametrize("writer", WRITERS)
def test_a_kill_at_any_write_leaves_all_of_the_old_or_all_of_the_new(writer, tmp_path):
    writer, old, out = writer(), tmp_path / "old", tmp_path / "out"
    writer.write(old, 0)
    (old / "notes.txt").write_text("mine")

    # A kill leaves the folder just as it is before some write.
    moments, writes = [], []
    shutil.copytree(old, out)

    def remember():
        writes.append(1)
        if not moments or contents(out) != contents(moments[-1]):
            moments.append(shutil.copytree(out, tmp_path / f"killed-{len(moments)}"))

    with before_each_write(out, remember):
        writer.write(out, 1)
    assert (writer.read(out), leftovers(out)) == ({1}, [])
    as_killed = list(map(contents, moments))
    found = [writer.read(moment) for moment in moments]
    assert list(map(contents, moments)) == as_killed  # reading changes nothing
    assert found == [{0}] * found.count({0}) + [{1}] * found.count({1})
    assert found[0] == {0}
    assert found[-1] == {1}
    for moment, seen in zip(moments, found, strict=True):  # the next writer finishes what was seen
        for ready in moment.glob(".partial-ready*"):
            finished = shutil.copytree(moment, moment.with_name(f"finished-{moment.name}"))
            with locked(finished, only=ready.name.removeprefix(".partial-ready").lstrip("-")):
                pass
            assert not leftovers(finished)
            # A version appears only when it is moved in, which is one step.
            assert writer.read(finished) == ({1} if ready.name.endswith("-2") else seen) == {1}
    for moment in moments[1 :: len(moments) // 2]:
        writer.write(moment, 1)
        assert (writer.read(moment), leftovers(moment)) == ({1}, [])

    # A failure also runs the command's code that cleans up.
    assert len(writes) > 5
    for failing in (len(writes) // 3, 2 * len(writes) // 3):
        assert_a_full_disk_costs_nothing(writer, old, out, failing)


@pytest.mark.parametrize("writer", STORAGE, ids=["folder", "file", "version"])
def test_a_full_disk_at_any_write_leaves_all_of_the_old_or_all_of_the_new(writer, tmp_path):
    old, out, writes = tmp_path / "old", tmp_path / "out", []
    writer.write(old, 0)
    (old / "notes.txt").write_text("mine")
    with before_each_write(shutil.copytree(old, out), lambda: writes.append(1)):
        writer.write(out, 1)
    found = [
        assert_a_full_disk_costs_nothing(writer, old, out, failing)
        for failing in range(len(writes))
    ]
    assert set.union(*found) == {0, 1}


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")  # one epoch teaches it nothing
def test_a_study_that_is_killed_while_it_takes_over_a_run_has_it_whole_or_not_at_all(tmp_path):
    file, out = tmp_path / "study.toml", tmp_path / "second"
    file.write_text(STUDY)
    np.savez(tmp_path / "set.npz", x=DATA[0], y=DATA[1])
    tfinv.study(file, tmp_path / "first", verbose=False)
    file.write_text(STUDY.replace("translate = 1", "translate = 2"))  # which takes its weights
    seen = set()

    def look():
        paths = [run / name for run in (out / "runs").glob("*") for name in RUN_FILES]
        seen.add(tuple(sorted(path.name for path in paths if current(path).exists())))

    with before_each_write(out, look):
        tfinv.study(file, out, verbose=False)
    assert seen == {(), ("history.csv", "model.keras", "run.json")}
    assert not leftovers(out)


STUDY = """data = "set.npz"
seeds = [0]
train = { epochs = 1, pad = 0 }
measure = { translate = 1, skip = "all" }
models = [{ preset = "mlp", set = { units = [2] } }]
"""


def test_a_second_writer_is_refused_at_once_and_a_killed_one_leaves_no_lock(tmp_path):
    holder = (
        "import sys, time, pathlib, tfinv.storage as s\n"
        "with s.updating(pathlib.Path(sys.argv[1])):\n print(flush=True); time.sleep(600)"
    )
    out, model = tmp_path / "out", tmp_path / "m.keras"
    tiny(0).save(model)
    commands = [["train", "mlp"], ["evaluate", model], ["audit", model], ["fix", model]]
    with subprocess.Popen([sys.executable, "-c", holder, out], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            for command in [*([*each, "--data", "digits"] for each in commands), ["study", "gti"]]:
                done = CliRunner().invoke(app, list(map(str, [*command, "--out", out])))
                assert (done.exit_code, "Another tfinv is writing" in done.stderr) == (2, True)
        finally:
            process.send_signal(signal.SIGKILL)
    assert leftovers(out)
    results(1).save(out)
    assert not leftovers(out)


def test_another_thread_is_a_second_writer_and_another_file_is_not(tmp_path):
    outcomes = {}

    def write(name):
        try:
            with updating(tmp_path, only=name) as staging:
                (staging / name).touch()
            outcomes[name] = "written"
        except Busy:
            outcomes[name] = "refused"

    with locked(tmp_path, only="a"):
        for name in "ab":
            thread = threading.Thread(target=write, args=name)
            thread.start()
            thread.join()
    assert outcomes == {"a": "refused", "b": "written"}


def plant(folder, name, content):
    """A path as the content makes a link to it."""
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(content) if isinstance(content, Path) else path.write_text(content)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    Training().write(run := tmp_path_factory.mktemp("trained") / "run", 0)
    results(0).save(run)
    return run


REMOVALS = ".partial-ready/.removals.json"
NOT_OURS = [
    *[(REMOVALS, json.dumps([name])) for name in ("..", ".", "", "../mine", "notes.txt", "photos")],
    *[(REMOVALS, text) for text in ('["tensorboard"]', '"run.json"', "[1]", "not JSON")],
    (REMOVALS, Path("../../mine/list.json")),
    (".partial-ready/notes.txt", "theirs"),
    (".partial-ready/photos/theirs.png", "theirs"),
    (".partial-ready/model.keras", Path("../../mine/list.json")),
    (".partial-ready", Path("../mine")),
    (".partial-new", Path("../mine")),
    (".partial-lock", Path("../mine/list.json")),
]


@pytest.fixture
def run_among_files(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    for name in ("notes.txt", "photos/a.png", "tensorboard/mine.log", "../mine/results.csv"):
        plant(run, name, "mine")
    plant(tmp_path, "mine/list.json", '["history.csv"]')
    return run


@pytest.mark.parametrize(("name", "content"), NOT_OURS)
def test_a_change_that_is_not_tfinvs_is_ignored_by_readers_and_refused_by_writers(
    name, content, run_among_files, tmp_path
):
    plant(run := run_among_files, name, content)
    before = contents(tmp_path)
    assert tfinv.load(run).class_names == ("0", "1")
    assert tfinv.Results.load(run).rows
    for write in (lambda: results(1).save(run), lambda: train(run, overwrite=True)):
        with pytest.raises(InputError, match=r"not as tfinv leaves it: .* Move it away"):
            write()
    assert contents(tmp_path) == before


def test_a_writer_finishes_no_change_to_a_file_that_it_was_not_asked_for(run_among_files):
    plant(run := run_among_files, "mine.keras", "mine")
    plant(run, "7/mine.txt", "mine")
    for name in ("notes.txt", "mine.keras", "photos/a.png", "7/mine.txt"):
        plant(run, f".partial-ready-{Path(name).parts[0]}/{name}", "theirs")
    plant(run, ".partial-ready-a.keras/.removals.json", '["notes.txt"]')
    results(1).save(run)
    for name in ("notes.txt", "mine.keras", "photos/a.png", "7/mine.txt"):
        assert (run / name).read_text() == "mine"


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")  # it has learned nothing
@pytest.mark.parametrize("pending", [".partial-ready/history.csv", ".partial-new/history.csv"])
def test_measuring_a_run_leaves_a_pending_change_alone(pending, run_among_files):
    plant(run := run_among_files, pending, "newer")
    before = contents(run)
    tfinv.evaluate(run, *DATA, translate=1, skip="all", verbose=False)
    assert contents(run) == before


def test_a_reader_starts_again_if_a_writer_overtakes_it(tmp_path):
    results(0).save(tmp_path)
    writes = [lambda: results(1).save(tmp_path)]

    def read(table, arrays):
        value = json.loads(table.read_text())["results"][0]["value"]
        while writes:
            writes.pop()()
        with np.load(arrays) as archive:
            return value, archive["kind/m"][0]

    assert read_whole(read, tmp_path / "results.json", tmp_path / "arrays.npz") == (1, 1)


def test_a_users_own_hidden_file_stays(tmp_path):
    (tmp_path / ".partial-download").touch()
    results(1).save(tmp_path)
    assert leftovers(tmp_path) == [".partial-download"]


@pytest.mark.parametrize("name", ["results.json", "results.csv", "arrays.npz", "report.html"])
def test_results_never_replace_another_tools_file(name, tmp_path):
    (tmp_path / name).write_text('{"format": 1, "results": "mine"}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"holds {name}, which tfinv cannot tell"):
        results(1).save(tmp_path)
    refused = CliRunner().invoke(app, ["evaluate", "missing.keras", "--out", str(tmp_path)])
    assert name in refused.stderr  # before the model is even looked for
    assert contents(tmp_path) == before


@pytest.mark.parametrize("record", ['{"mine": 1}', '{"format": 1}', "not JSON"])
def test_overwriting_never_replaces_another_tools_run(record, tmp_path):
    (tmp_path / "run.json").write_text(record)
    tiny(0).save(tmp_path / "model.keras")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="holds files and is no run"):
        train(tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_resuming_rewrites_a_model_that_is_cut_off(tmp_path):
    expected = tfinv.load(train(tmp_path)).predict(DATA[0])
    model = tmp_path / "model.keras"
    model.write_bytes(model.read_bytes()[:-200])
    np.testing.assert_array_equal(
        tfinv.load(train(tmp_path, resume=True)).predict(DATA[0]), expected
    )


def test_damaged_files_and_impossible_sizes_get_a_cause(tmp_path):
    results(1).save(tmp_path / "results")
    arrays = tmp_path / "results" / "arrays.npz"
    whole = arrays.read_bytes()
    for position in range(40, len(whole), 7):
        arrays.write_bytes(whole[:position] + b"\xff\xfe" + whole[position + 2 :])
        with suppress(InputError):
            assert tfinv.Results.load(tmp_path / "results").rows

    record = Path(train(tmp_path / "run"), "run.json")
    with pytest.raises(InputError, match="Lower `translate` to 16 or less"):
        tfinv.evaluate(record.parent, *DATA, translate=4096, edge="crop", verbose=False)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"class_names": ["0"]}))
    with pytest.raises(InputError, match="has 2 outputs, but its record lists 1"):
        tfinv.load(record.parent).predict(DATA[0])


def test_names_reach_the_terminal_as_text(tmp_path):
    from PIL import Image

    sly = "\x1b[31m\x9b\u202e"
    for label in ("a", f"b{sly}"):
        (tmp_path / "data" / label).mkdir(parents=True)
        Image.new("L", (4, 4)).save(tmp_path / "data" / label / f"{sly}.png")
    tiny(0).save(model := tmp_path / f"m{sly}.keras")
    data, measuring = tmp_path / "data", ["--translate", "1", "--skip", "all", "--per-class"]
    for command in (
        ["predict", model, data],
        ["predict", model, data, "--json"],
        ["evaluate", model, "--data", data, *measuring],
        ["predict", model, tmp_path / f"missing{sly}"],
    ):
        done = CliRunner().invoke(app, list(map(str, command)))
        assert "\\u001b[31m" in done.output
        assert not set(done.output) & set("\x1b\x9b\u202e")
        if "--json" in command:
            assert sly in json.loads(done.stdout)["predictions"][0]["image"]


def test_an_overwriting_run_that_is_interrupted_leaves_the_old_one_and_resumes(tmp_path):
    def stop_in_the_second(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    train(tmp_path)
    stop = keras.callbacks.LambdaCallback(on_epoch_begin=stop_in_the_second)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, seed=1, epochs=2, overwrite=True, callbacks=[stop])
    assert Training().read(tmp_path) == {0}
    assert train(tmp_path, seed=1, epochs=2, resume=True).path == tmp_path
    assert Training().read(tmp_path) == {1}
    assert not (tmp_path / "replacement").exists()
