"""Tables beside images, tables of pixels, and the options that name columns."""

import json
import shutil

import numpy as np
import pytest
from image_trees import contents, read, warnings_of, write_images
from support import command

import tfinv
from tfinv import InputError
from tfinv.data.dataset import with_table_options
from tfinv.data.given_images import expand
from tfinv.data.table_options import TableOptions
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import choose_source
from tfinv.studies.study_file import read_study

CAT_AND_DOG = [(0, "cat"), (1, "dog")]
TABLES = {
    "metadata.csv": "file_name,label\na.png,cat\nb.png,dog",
    "metadata.jsonl": '{"file_name": "a.png", "label": "cat", "boxes": [1, 2]}\n\n'
    '{"label": ["dog"], "file_name": "b.png"}',
    "_classes.csv": "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1",
}


def written(folder, files, text, name="list.csv", **options):
    write_images(folder, *files.split())
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return with_table_options(folder / name, options)


@pytest.mark.parametrize("name", TABLES)
def test_labels_beside_the_images_of_each_split(tmp_path, name):
    write_images(tmp_path, "train/a.png", "train/b.png", "valid/a.png", "valid/b.png")
    for split in ("train", "valid"):
        (tmp_path / split / name).write_text(TABLES[name])
    assert contents(read(tmp_path, "train")) == CAT_AND_DOG
    assert contents(read(tmp_path, "test")) == [(2, "cat"), (3, "dog")]
    assert contents(read(tmp_path / "train")) == CAT_AND_DOG


def test_a_table_at_the_top_takes_its_splits_from_the_folders(tmp_path):
    text = "file_name,label\ntest/c.png,dog\ntrain/a.png,cat\ntrain/b.png,dog"
    written(tmp_path, "train/a.png train/b.png test/c.png test/d.png", text, "metadata.csv")
    with warnings_of("Left out 1 images .* in no metadata.csv.*: test/d.png"):
        assert contents(read(tmp_path)) == [(2, "dog")]


def test_a_split_without_a_table_keeps_its_class_folders(tmp_path):
    files = "test/a.png test/b.png train/cat/1.png train/dog/1.png"
    written(tmp_path, files, TABLES["metadata.csv"], "test/metadata.csv")
    assert contents(read(tmp_path)) == CAT_AND_DOG
    assert contents(read(tmp_path, "train")) == [(2, "cat"), (3, "dog")]


def test_only_a_column_called_label_or_named_overrules_class_folders(tmp_path):
    text = "file_name,kind\nx/a.png,cat\ny/b.png,dog"
    written(tmp_path, "x/a.png y/b.png", text, "metadata.csv")
    with warnings_of("are its folders.*metadata.csv, pass `label_column`"):
        assert read(tmp_path).class_names == ("x", "y")
    assert contents(read(with_table_options(tmp_path, {"label_column": "kind"}))) == CAT_AND_DOG
    (tmp_path / "metadata.csv").write_text(text.replace("kind", "label"))
    assert contents(read(tmp_path)) == CAT_AND_DOG


def test_another_table_beside_the_images_is_named_with_the_option(tmp_path):
    written(tmp_path, "a.png b.png", "id,breed\na,cat\nb,dog", "train.csv")
    (tmp_path / "README.txt").write_text("Photos of pets")
    with warnings_of(r"may be in train.csv\. .*`data='.*train.csv'`"):
        assert read(tmp_path).labels is None
    with pytest.raises(InputError, match=r"is for a table.*`data='.*train.csv'`"):
        read(with_table_options(tmp_path, {"label_column": "breed"}))


@pytest.mark.parametrize("folders", [("images", "masks"), ("scans_part_1", "scans_part_2")])
def test_folders_that_are_no_classes_are_refused_unless_named(tmp_path, folders):
    written(tmp_path, "{}/a.png {}/b.png".format(*folders), "id,dx\na,cat\nb,dog")
    with pytest.raises(InputError, match=r"seem to be no classes.*list.csv"):
        read(tmp_path)
    assert read(tmp_path, known_classes=folders).class_names == folders


@pytest.mark.parametrize(
    ("name", "files", "text"),
    [
        (
            "list.csv",
            "x/a.png x/b.png",
            "id,choice,image,lead_time\n1,cat,x/a.png,2\n2,dog,x/b.png,3",
        ),
        (
            "list.csv",
            "x/0a1b2c3d-a.png x/b.png",
            "/data/upload/1/0a1b2c3d-a.png,cat\n/data/upload/1/1a1b2c3d-b.png,dog",
        ),
        (
            "list.csv",
            "x/é.png x/b.png",
            "/data/local-files/?d=x/%C3%A9.png,cat\n/data/local-files/?d=x/b.png,dog",
        ),
        ("list.csv", "x/a.png y/a.png", "gs://bucket/x/a.png,cat\ns3://bucket/y/a.png,dog"),
        ("list.txt", "a.png b.png", "# file class\na.png cat\nb.png  dog"),
        ("list.txt", "x/a.png x/b.png", "a cat\nb dog"),
        (
            "list.json",
            "a.png b.png",
            '[{"image": "a.png", "choice": "cat"}, {"image": "b.png", "choice": "dog"}]',
        ),
        (
            "list.jsonl",
            "a.png b.png",
            '{"id": "a", "a": {"b": "cat"}}\r\n{"id": "b", "a": {"b": "dog"}}',
        ),
    ],
)
def test_lists_of_labelling_tools_and_frameworks(tmp_path, name, files, text):
    assert contents(read(written(tmp_path, files, text, name))) == CAT_AND_DOG


def test_a_spaced_list_may_have_spaces_in_its_paths(tmp_path):
    write_images(tmp_path, "my cat.png", "b.png")
    assert contents(read(written(tmp_path, "", "my cat.png 1\nb.png 0"))) == [(0, "1"), (1, "0")]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("file,label,dx\na.png,x,cat\nb.png,y,dog", {"label_column": "DX"}),
        ("a.png\t7\tcat\nb.png\t8\tdog", {"label_column": 3}),
        ("file,scan,dx\nb.png,a,cat\na.png,b,dog", {"image_column": "scan", "label_column": "dx"}),
        ("photo,dx\na,cat\nb,dog", {"image_column": "photo"}),
    ],
)
def test_options_name_the_columns(tmp_path, text, options):
    assert contents(read(written(tmp_path, "a.png b.png", text, **options))) == CAT_AND_DOG


def test_a_column_of_true_and_false_splits_only_if_it_is_named(tmp_path):
    text = "file,label,is_valid\na.png,cat,False\nb.png,cat,True"
    with warnings_of("`split_column='is_valid'`"):
        assert len(read(written(tmp_path, "a.png b.png", text))) == 2
    assert contents(read(written(tmp_path, "", text, split_column="is_valid"))) == [(1, "cat")]
    text = text.replace("valid", "train")
    assert contents(read(written(tmp_path, "", text, split_column="is_train"))) == [(0, "cat")]


def test_ids_do_not_find_masks_and_the_root_finds_the_images(tmp_path):
    files = "images/a.png images/b.png notes/trimaps/a.png notes/trimaps/b.png"
    table = written(tmp_path, files, "a cat\nb dog", "notes/list.txt")
    with pytest.raises(InputError, match=r"seem to be masks.*`image_root`"):
        read(table)
    root = {"image_root": tmp_path / "images"}
    assert contents(read(with_table_options(table, root))) == CAT_AND_DOG
    assert expand([table], TableOptions.of(root))[0] == tmp_path / "images" / "a.png"


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("l.csv", "file,a,b\na.png,x,y", {"label_column": "c"}, r"no column.*a \('x'\), b \('y'\)"),
        ("l.csv", "file,a\na.png,x", {"label_column": "file"}, "need a column each"),
        ("l.csv", "file,a\na.png,x", {"image_column": "a"}, "no image files in the column a"),
        ("l.csv", "file,a\na.png,x", {"image_root": "/no/such"}, "is no folder"),
        ("l.csv", "file,a\n/old/c.png,x", {}, "No image that .* `image_root`"),
        ("l.csv", "version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
        ("l.txt", "a.png cat\na.png sea lion", {}, "Line 2 .* another number of words"),
        ("l.txt", "1 a.png", {}, "a number before each path"),
        ("l.jsonl", '{"file": "a.png"}\n{"file": ', {}, "Line 2 .* is no JSON"),
        ("l.jsonl", '{"file": "a.png"}\n7', {}, "Line 2 .* no JSON object"),
        ("l.json", '{"images": [], "annotations": []}', {}, "COCO"),
        ("l.json", '[{"data": {}, "annotations": []}]', {}, "JSON-MIN"),
        ("l.zip", "", {}, "is an archive. Unpack it"),
        ("l.tar.gz", "", {}, "is an archive. Unpack it"),
        ("data_batch_1", "", {}, "is a pickle"),
        ("l.npz", "", {"label_column": "a"}, "is no table"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(tmp_path, name, text, options, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, "a.png", text, name, **options))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,a,b\na.png,x,y", r"a \('x'\), b \('y'\). Name one with `label_column`"),
        ("file,cat,dog\na.png,1,1", "marks 2 classes"),
        ("file,label\na.png,\"['cat', 'dog']\"", "a list as its label"),
        ("file,class,xmin\na.png,cat,1\na.png,cat,9", "a row for each box"),
        ("file,text\n" + "".join(f"a.png,photo {n}\n" for n in range(21)), "for each image"),
    ],
)
def test_labels_that_cannot_be_read_stop_only_what_needs_them(tmp_path, text, message):
    table = written(tmp_path, "a.png", text)
    with pytest.raises(InputError, match=f"{message}.*ignore_labels"):
        read(table)
    assert read(table, ignore_labels=True).files[0] == "a.png"
    assert expand([table], TableOptions())[0] == tmp_path / "a.png"


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_evaluate_can_ignore_several_labels_an_image(tmp_path):
    images = np.repeat(np.uint8([0, 9, 250, 255]), 16).reshape(4, 4, 4)
    np.savez(data := tmp_path / "chest.npz", test_images=images, test_labels=np.ones((4, 3)))

    def evaluate(**options):
        return tfinv.evaluate(
            lambda x: np.stack([x.mean((1, 2, 3)), 1 - x.mean((1, 2, 3))], 1),
            **{"data": data, "image_size": (4, 4), "translate": 1, "skip": "all", "verbose": False},
            **options,
        )

    with pytest.raises(InputError, match=r"shape \(4, 3\).*ignore_labels"):
        evaluate()
    rows = evaluate(ignore_labels=True).rows
    assert {row["n"] for row in rows} == {4}
    assert "accuracy" not in {row["metric"] for row in rows}


PIXELS = np.arange(192).reshape(3, 8, 8)
NAMED = [f"pixel{n}" for n in range(64)]


def pixel_table(header, form, separator=","):
    rows = [form.format(n=n, pixels=separator.join(map(str, PIXELS[n].flat))) for n in range(3)]
    return "\n".join([",".join(header)] * bool(header) + rows)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (pixel_table(["label", *NAMED], "{n},{pixels}"), {}),
        (pixel_table(["", *NAMED, "digit"], "7,{pixels},{n}").replace(",", ";"), {}),
        (pixel_table([*map(str, range(64)), "label"], "{pixels},{n}"), {}),
        (pixel_table(list(map(str, range(65))), "{n},{pixels}"), {"label_column": "0"}),
        (f"Digits{',' * 64}\n\n" + pixel_table(["label", *NAMED], "{n},{pixels}"), {}),
        (pixel_table([], "{n},{pixels}"), {"label_column": 1}),
        (pixel_table([], "{pixels},{n}"), {"label_column": 65}),
        (pixel_table(["emotion", "pixels"], '{n},"{pixels}"', " "), {}),
    ],
    ids=range(8),
)
def test_tables_of_pixels(tmp_path, text, options):
    data = read(written(tmp_path, "", text, **options))
    assert (data.images[..., 0].tolist(), data.labels.tolist()) == (PIXELS.tolist(), [0, 1, 2])


def test_fer2013_has_three_splits(tmp_path):
    text = pixel_table(["emotion", "pixels", "Usage"], "{n},{pixels},<{n}>", " ")
    for number, usage in enumerate(("Training", "PublicTest", "PrivateTest")):
        text = text.replace(f"<{number}>", usage)
    table = written(tmp_path, "", text)
    splits = [read(table, split).labels.tolist() for split in ("train", "validation", "test")]
    assert splits == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pixel_table([], "{n},{pixels}"), "`label_column='1'` if it is the first"),
        (pixel_table([], "{pixels},{pixels},{pixels}"), "no grey square.*npz"),
        (pixel_table(["label", *NAMED], "{n},{pixels}").replace(",191", ""), "Line 4 .* 63 pixels"),
        (pixel_table(["label", *NAMED], "{n},{pixels}").replace("191", "x"), "Line 4 .* no number"),
    ],
    ids=range(4),
)
def test_unclear_pixels_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, "", text))


def test_many_numbered_classes_are_no_pixels(tmp_path):
    rows = [["id", *range(64)], [7, 1, *[0] * 63], [8, *[0] * 63, 1]]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    assert contents(read(written(tmp_path, "7.png 8.png", text))) == [(0, "0"), (1, "63")]


@pytest.fixture
def two_label_columns(tmp_path):
    write_images(tmp_path / "images", *(f"{n}.png" for n in range(20)))
    rows = "".join(f"{n}.png,{n % 3},{'ab'[n % 2]}\n" for n in range(20))
    return written(tmp_path, "", f"file,label,dx\n{rows}", "tables/list.csv")


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_a_run_records_the_columns_and_advice_carries_them(
    two_label_columns, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = ["--label-column", "dx", "--image-root", "images"]
    tiny = ["--set", "units=2", "--epochs", "1", "--out", "run"]
    command("train", "mlp", "--data", "tables/list.csv", *table, *tiny)
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    assert record["class_names"] == ["a", "b"]
    assert record["data"]["source"]["table"]["image_root"] == str(tmp_path / "images")
    shutil.copy(two_label_columns, "moved.csv")
    for data in (None, "moved.csv"):
        source = choose_source(find_groups("run", InputSpec()), data, False)
        assert source.read("test").class_names == ("a", "b")
    (advice,) = tfinv.inspect("run", verbose=False).record.advice.values()
    assert " ".join(table) in advice.command
    with pytest.raises(InputError, match="started with `label_column='dx'`"):
        tfinv.train(out="run", resume=True, label_column="label")
    with pytest.raises(InputError, match="`label_column` needs `data`"):
        tfinv.audit("run", label_column="label")


def test_a_study_names_the_columns_beside_its_data(two_label_columns, tmp_path):
    (file := tmp_path / "study.toml").write_text(
        'data = "tables/list.csv"\nlabel_column = "dx"\nimage_root = "images"\nmodels = ["mlp"]\n'
        '[[experiments]]\nname = "own"\n[[experiments]]\nname = "other"\ndata = "digits"'
    )
    own, other = (run.source for _, run in read_study(file).runs)
    assert (own.read("train").class_names, other.table.given) == (("a", "b"), {})
