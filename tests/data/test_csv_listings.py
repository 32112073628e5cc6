"""CSV listings as people save them."""

import unicodedata

import pytest
from image_trees import contents, read, warnings_of, write_images

from tfinv import InputError

CLEAN = "path,label\nimages/a b.png,cat\nimages/é.png,bée\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("/", "\\").encode("cp1252"),
        CLEAN.replace("images/", "C:\\Users\\me\\Images\\").encode(),
        unicodedata.normalize("NFD", CLEAN).encode(),
        CLEAN.replace("path,label", "My photos, 2024\n\nFile Name , CLASS").encode(),
        CLEAN.replace("\n", "\n,\n\n").encode(),
        CLEAN.removeprefix("path,label\n").encode(),
        'sep=;\n;Label;Note;Image\n0;cat;"a;b";images/a b.png\n1;bée;;images/é.png\n'.encode(),
    ],
)
def test_csv_files_as_people_save_them(tmp_path, content):
    write_images(tmp_path, "images/a b.png", "images/é.png")
    (tmp_path / "list.csv").write_bytes(content)
    data = read(tmp_path / "list.csv")
    assert (contents(data), data.class_names) == ([(0, "cat"), (1, "bée")], ("bée", "cat"))


def test_numbers_in_a_csv_are_output_positions_and_a_split_column_splits(tmp_path):
    write_images(tmp_path, "0.png", "1.png")
    (tmp_path / "list.csv").write_text("file,label,split\n0.png,10.0,train\n1.png,2.00E+00,Test\n")
    assert read(tmp_path / "list.csv", "train", announce=False).labels.tolist() == [10]
    assert read(tmp_path / "list.csv", "test", announce=False).labels.tolist() == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n1,cat\n", "names no image files"),
        ("path,label\n0.png,cat\n0.png,\n", "Line 3 .* has no label"),
        ("path,label\n0.png,cat\nTotal,1\n", "Line 3 .* names no image file"),
        ("path,label\n0.png,cat,big\n", "Line 2 .* more cells than the header"),
        ("path,kind,colour\n0.png,cat,red\n", "2 columns that could hold the labels"),
        ("path,label\n0.png,cat\n0.png,Cat\n", "look like one class"),
        ("path,label\n0.png,cat\n0.png,cat.\n", "look like one class"),
        ("path,label\n0.png,1\n0.png,#N/A\n", "Line 3 .* has no label"),
        ("path,label\n0.png,0\n0.png,1\n0.png,about 2\n", "numbers, but for 'about 2'"),
        ("path,label\ngone.png,cat\n", r"gone\.png \(missing\)"),
    ],
)
def test_an_unclear_csv_names_the_cause(tmp_path, text, message):
    write_images(tmp_path, "0.png")
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "list.csv")


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ("7.png 8.jpg", "id,label\n7,cat\n8,dog"),
        ("007.png 008.png", "id;breed\n7;cat\n8.0;dog"),
        ("x1.png x2.png", "x1,cat\nx2,dog"),
        ("1.png 0.png", ",image_id,label\n0,1,cat\n1,0,dog"),
        ("photos/a.png photos/b.png", "file,label\na.png,cat\nb.png,dog"),
        ("part1/a.png part2/b.png", "My list\nid,label\na,cat\nb,dog"),
        ("train/1.png train/2.png test/1.png test/2.png", "id,label\n1,cat\n2,dog"),
        ("all/cat/1.png all/dog/1.png", "file,label\n1.png,cat\n1.png,dog"),
        ("all/cat/1.png all/dog/1.png", "file,label\ncat/1.png,cat\ndog/1.png,dog"),
        ("1.png 2.png", "/old/cats/1.png,cat\n/old/dogs/2.png,dog"),
        ("a.png b.png", "filename, dog, cat\na.png, 0, 1\nb.png, 1, 0"),
        ("a.png b.png", "id,cat,dog\na,1.0,0.0\nb,0E+00,1E+00"),
        ("a.png b.png", 'file,label,note\na.png,cat,"see\nb.png"\nb.png,dog,'),
        ("a.png b.png", "file,age,cat,dog\na.png,31,TRUE,FALSE\nb.png,7,FALSE,TRUE"),
        ("a.png b.png", "file,label,blurry,dark\na.png,cat,1,0\nb.png,dog,0,1"),
    ],
)
def test_ids_folders_beside_it_and_one_column_a_class(tmp_path, files, text):
    write_images(tmp_path, *files.split())
    (tmp_path / "train.csv").write_text(text)
    assert contents(read(tmp_path / "train.csv")) == [(0, "cat"), (1, "dog")]


def test_one_hot_columns_keep_their_order_whatever_they_are_called(tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    (tmp_path / "list.csv").write_text("file,y,no,a\na.png,0,1,0\nb.png,1,0,0")
    data = read(tmp_path / "list.csv")
    assert (data.class_names, data.labels.tolist()) == (("y", "no", "a"), [1, 0])


@pytest.mark.parametrize("header", ["id,label,Usage\n", ""])
def test_a_column_of_splits_is_known_by_its_values_and_picks_the_folder(tmp_path, header):
    write_images(tmp_path, "train/1.png", "test/1.png")
    (tmp_path / "list.csv").write_text(f"{header}1,cat,Training\n1,cat,test_set")
    assert contents(read(tmp_path / "list.csv", "train")) == [(0, "cat")]
    assert contents(read(tmp_path / "list.csv", "test")) == [(1, "cat")]


@pytest.mark.parametrize(
    ("files", "text", "message"),
    [
        ("1.png", "/old/dogs/1.png,dog\n/old/birds/1.png,bird", "Lines 1 and 2 .* cannot be both"),
        ("cats/1.png 2.png", "/o/cats/1.png,cat\n/o/dogs/2.png,dog", r"/o/dogs/2.png \(missing"),
        ("1.png 2.png", "1.png,train\n2.png,test", "no header, and column 2 holds names of splits"),
        ("big/1.png small/1.png", "id,label\n1,cat", "could be big/1.png or small/1.png"),
        ("1.png 1.jpg", "id,label\n1,cat", "could be 1.jpg or 1.png"),
        ("train/2.png test/1.png", "id,label\n1,cat\n2,dog", r"1 \(missing"),
        ("2.png", "id,label\n1,cat\n2,dog", r"1 \(missing"),
        ("2.png", "1,cat\n2,dog", "Line 1 .* names no image that is there"),
        ("1.png", "file,cat,dog\n1.png,1,0\n1.png,1,1", r"Line 3 .* 2 classes \(cat, dog\)"),
        ("1.png", "file,a,b\n1.png,1,0\n1.png,0,1\n1.png,#N/A,1", "Line 4 .* '#N/A' in column 2"),
        ("1.png", 'file,label,note\n1.png,cat,"5 inch\n1.png,dog,', "quote that is not closed"),
        ("1.png", 'id,label\n1,"cat\n1,dog', "quote that is not closed"),
        ("1.png", "file,label\n1.png,cat\n1.png,<b>cat</b>", "look like one class"),
        ("1.png", "file,cat,dog\n1.png,1,0\n1.png,0,0", "Line 3 .* has no label"),
        ("1.png", "file,label,set\n1.png,a,train\n1.png,a,test\n1.png,,test", "Line 4 .* no label"),
    ],
)
def test_what_could_mean_two_things_is_refused(tmp_path, files, text, message):
    write_images(tmp_path, *files.split())
    (tmp_path / "train.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "train.csv")


def test_one_path_with_two_labels_or_in_two_splits_is_named(tmp_path):
    write_images(tmp_path, "0.png", "1.png")
    rows = ["file,label,split", "0.png,a,train", "1.png,b,train", "0.png,b,test"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    with warnings_of(r"two labels: 0.png \(a and b\)"):
        read(tmp_path / "list.csv", "train")
    with warnings_of(r"1 test image.* is also in the training"):
        assert read(tmp_path / "list.csv", announce=False).is_all_copies


def test_numbered_columns_are_output_positions(tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    (tmp_path / "list.csv").write_text("file,2,0,1\na.png,1,0,0\nb.png,0,1,0")
    assert read(tmp_path / "list.csv").labels.tolist() == [2, 0]
