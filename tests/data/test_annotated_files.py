"""Masks, boxes and tags that lie beside image files, as labelling tools write them."""

import json

import numpy as np
import pytest
from image_trees import contents, read, warnings_of, write_images
from PIL import Image, ImageFilter
from scenes import detect, segment

from tfinv import InputError
from tfinv.data.annotations.geometry import Placement
from tfinv.data.dataset import Dataset, with_table_options
from tfinv.data.images.image_form import ImageForm
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import match
from tfinv.progress import SILENT
from tfinv.transforms.ranges import Ranges

MASK = np.zeros((60, 90), np.uint8)
MASK[15:30, 24:42], MASK[33:45, 48:63] = 1, 2
BOXES = [[24, 15, 42, 30, 0], [48, 33, 63, 45, 1]]
PHOTO = np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]])[MASK]
BINARY = np.uint8(255 * (MASK > 0))
NAMES = ["red", "green"]
YOLO = "".join(
    f"{c} {(x1 + x2) / 180} {(y1 + y2) / 120} {(x2 - x1) / 90} {(y2 - y1) / 60}\n"
    for x1, y1, x2, y2, c in BOXES
)


def write(root, files):
    """Each photo differs by a pixel, so that none is a copy of another."""
    for number, (name, content) in enumerate(files.items()):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is PHOTO:
            content = Image.fromarray(PHOTO)
            content.putpixel((0, 0), (0, 0, number))
            content.save(path, "PNG")
        elif isinstance(content, str):
            path.write_text(content)
        else:
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    return root


def palette(indices, colours):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(np.ravel(colours).tolist())
    return image


def voc(boxes=BOXES, size=(60, 90), more=""):
    objects = "".join(
        f"<object><name>{NAMES[c]}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for x1, y1, x2, y2, c in boxes
    )
    sides = f"<size><height>{size[0]}</height><width>{size[1]}</width></size>"
    return f"<annotation>{sides}{objects}{more}</annotation>"


def coco(*names):
    boxes = [{"bbox": [x, y, r - x, b - y], "category_id": 7 + c} for x, y, r, b, c in BOXES]
    boxes.append({"bbox": [0, 0, 50, 50], "category_id": 7, "iscrowd": 1})
    images = [{"id": n, "file_name": x, "height": 60, "width": 90} for n, x in enumerate(names)]
    annotations = [box | {"image_id": image["id"]} for image in images for box in boxes]
    classes = [{"id": 7 + n, "name": name} for n, name in enumerate(NAMES)]
    return json.dumps({"images": images, "annotations": annotations, "categories": classes})


def matched(model, data, split="test", ignore_labels=False, margin=0, **options):
    groups = find_groups({"m": model}, InputSpec.of({"image_size": (60, 90)} | options))
    source = Dataset.parse(data)
    return match(
        groups, source, None, SILENT, lambda _: margin, split=split, ignore_labels=ignore_labels
    )


def bright(images):
    return images.max(axis=3, keepdims=True)


def classify(images):
    return 9 * images.mean(axis=(1, 2))[:, :2] - 3


def assert_boxes(comparison, files, expected=BOXES):
    assert list(comparison.data.files) == files
    np.testing.assert_allclose(comparison.targets[0][0][:, [0, 1, 2, 3, 5]], expected, atol=1e-3)


# Geometry


@pytest.mark.parametrize("margin", [0, 4])
@pytest.mark.parametrize("source", ["files", "arrays"])
@pytest.mark.parametrize(
    "options",
    [
        {"image_size": (40, 40)},
        {"image_size": (48, 48), "resize": "crop"},
        {"image_size": (30, 60), "resize": "crop", "pad": 5},
    ],
)
def test_labels_lie_where_the_canvas_shows_their_objects(tmp_path, options, source, margin):
    write(tmp_path, {"images/a.png": PHOTO, "masks/a.png": MASK, "labels/a.txt": YOLO})
    given = {segment: MASK[None], detect: [{"boxes": np.array(BOXES)[:, :4], "labels": [0, 1]}]}
    for model, labels in given.items():
        data = tmp_path if source == "files" else (PHOTO[None], labels)
        comparison = matched(model, data, margin=margin, **options)
        scorer = Scorer(comparison, Ranges(translate=margin, edge="crop"))
        canvas, (target,) = scorer.canvases(0, np.arange(1)), scorer.comparison.targets[0]
        if model is detect:
            np.testing.assert_allclose(target[:, :4], detect(canvas)[0]["boxes"], atol=0.6)
        else:
            assert (target != segment(canvas)[0].argmax(axis=2))[target >= 0].mean() < 0.01
            assert (target >= 0).sum() == np.prod(options["image_size"])


@pytest.mark.parametrize(
    ("form", "box", "rows"),
    [
        (ImageForm((30, 30), resize="letterbox"), [0, 5, 30, 25], 20),
        (ImageForm((30, 30), resize="border"), [0, 5, 30, 25], 20),
        (ImageForm((40, 60), crop_fraction=2), [15, 10, 45, 30], 20),
        (ImageForm((40, 60), crop_fraction=0.8), [0, 0, 60, 40], 40),
    ],
)
def test_borders_have_no_label_and_a_box_that_is_mostly_cut_off_is_left_out(form, box, rows):
    placement = Placement.of((60, 90)).in_form(form)
    found = placement.boxes(np.array([[0, 0, 1, 1, 0], [0, 0.4, 0.15, 0.6, 1]]))
    np.testing.assert_allclose(found[0, :4], box)
    assert len(found) == (1 if form.crop_fraction < 1 else 2)
    assert (placement.mask(MASK) >= 0).any(axis=1).sum() == rows


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_of_a_photo_on_its_side_in_either_frame(tmp_path, orientation, suffix):
    way = {5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}[orientation]
    photo, mask = (Image.fromarray(x).transpose(Image.Transpose[way]) for x in (PHOTO, MASK))
    (exif := Image.Exif())[0x0112] = orientation
    (tmp_path / "images").mkdir()
    photo.save(tmp_path / f"images/a.{suffix}", exif=exif)
    stored = detect([np.asarray(photo) / 255])[0]["boxes"]
    turned = voc([[*box, c] for c, box in enumerate(stored)], (90, 60))
    for own, xml in ((MASK, voc()), (mask, turned)):
        write(tmp_path, {"masks/a.png": own, "images/a.xml": xml})
        comparison = matched(segment, tmp_path, task="masks")
        assert (comparison.targets[0][0] == MASK).all()
        assert (segment(comparison.images[0][:])[0].argmax(axis=2) == MASK).mean() > 0.99
        assert_boxes(matched(detect, tmp_path, class_names=NAMES), [f"images/a.{suffix}"])


# Masks


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/images/a.png", "{}/masks/a.png"),
        ("images/{}/a.jpg", "annotations/{}/a.png"),
        ("set/{}/image/A.png", "set/{}/label/a.tif"),
        ("{}/a.jpg", "{}/a_mask.png"),
        ("{}/a.jpg", "{}_masks/a_mask.gif"),
        ("{}_images/image_01.png", "{}_labels/mask_01.png"),
        ("img_dir/{}/a.png", "ann_dir/{}/a.png"),
        ("{}/a.png", "{}annot/a.png"),
        ("{}/a.png", "{}_labels/a_L.png"),
    ],
)
def test_folders_of_masks_and_their_splits(tmp_path, photo, mask):
    for split in ("train", "val", "test"):
        write(
            tmp_path, {f"{split}.md": ""} | {photo.format(split): PHOTO, mask.format(split): MASK}
        )
        with (tmp_path / photo.format(split)).open("a") as file:
            file.write(split)
    for split, word in {"train": "train", "validation": "val", "test": "test"}.items():
        comparison = matched(segment, tmp_path, split)
        assert list(comparison.data.files) == [photo.format(word)]
        assert (comparison.targets[0][0] == MASK).all()
    assert list(matched(classify, tmp_path, ignore_labels=True).data.files) == [
        photo.format("test")
    ]
    with pytest.raises(InputError, match=r"has masks, and no class.*ignore_labels"):
        matched(classify, tmp_path)


def test_voc_has_other_images_and_splits_for_masks_than_for_boxes(tmp_path):
    colours = [[0, 0, 0], [128, 0, 0], [0, 128, 0]] + [[224, 224, 192]] * 253
    edged = np.where(np.arange(90) < 2, 255, MASK)
    files = {f"JPEGImages/{x}.jpg": PHOTO for x in "abc"}
    files |= {f"Annotations/{x}.xml": voc() for x in "abc"}
    files |= {f"SegmentationClass/{x}.png": palette(edged, colours) for x in "ab"}
    files |= {"SegmentationObject/a.png": palette(edged, colours)}
    lists = {"Main/train": "a\nb", "Main/val": "c", "Segmentation/train": "a"}
    lists |= {"Segmentation/val": "b\n", "Segmentation/trainval": "a\nb"}
    write(tmp_path, files | {f"ImageSets/{name}.txt": text for name, text in lists.items()})
    with warnings_of("2 images .* no mask"):
        comparison = matched(segment, tmp_path)
    assert list(comparison.data.files) == ["JPEGImages/b.jpg"]
    assert (comparison.targets[0][0] == np.where(edged == 255, -1, edged.astype(int))).all()
    with warnings_of("1 images .* no XML file"):
        assert_boxes(matched(detect, tmp_path, class_names=NAMES), ["JPEGImages/c.jpg"])


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("a.png", BINARY),
        ("a.png", BINARY // 255),
        ("a.png", BINARY > 0),
        ("a.png", BINARY.astype(np.uint16) * 257),
        ("a.png", np.dstack([BINARY] * 3)),
        ("a.png", np.dstack([BINARY, 0 * BINARY, 0 * BINARY])),
        ("a.png", np.dstack([0 * BINARY] * 3 + [BINARY])),
        ("a.png", palette(BINARY == 0, [[255] * 3, [0] * 3])),
        ("a.png", Image.fromarray(BINARY).filter(ImageFilter.GaussianBlur(0.6))),
        ("a.png", BINARY.repeat(2, 0).repeat(2, 1)),
        ("a.jpg", BINARY),
        ("a.jpg", np.dstack([BINARY] * 3)),
    ],
)
def test_black_and_white_masks_however_they_are_saved(tmp_path, name, mask):
    write(tmp_path, {"images/a.png": PHOTO, f"masks/{name}": mask})
    assert (matched(bright, tmp_path).targets[0][0] == (MASK > 0)).all()


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"a.jpg": MASK}, "is a JPEG, and the masks are not black and white"),
        ({"a.jpg": np.uint8([0, 1, 255])[MASK]}, "is a JPEG"),
        ({"a.jpg": np.uint8([0, 128, 255])[MASK]}, "is a JPEG"),
        ({"a.png": Image.fromarray(MASK * 127).filter(ImageFilter.SMOOTH)}, "smoothed edges"),
        ({"a.png": PHOTO.copy()}, "3 colours, which do not say which class"),
        ({"a.png": BINARY, "b.png": BINARY // 255}, "could be the same class or no label"),
        ({"a.png": MASK[:, :50]}, "is for an image of 60x50"),
        ({"a.png": MASK, "a_mask.png": MASK}, "has 2 masks"),
        ({"a.png": "junk"}, "Cannot read .*a.png"),
    ],
)
def test_masks_that_are_ambiguous_stop_only_what_needs_them(tmp_path, masks, message):
    photos = {f"images/{name[0]}.png": PHOTO for name in masks}
    write(tmp_path, photos | {f"masks/{name}": mask for name, mask in masks.items()})
    with pytest.raises(InputError, match=f"{message}.*ignore_labels"):
        matched(segment, tmp_path)
    assert list(matched(segment, tmp_path, ignore_labels=True).data.files) == list(photos)


@pytest.mark.parametrize("names", ["_background_\nred\ngreen", "red\ngreen", "1 red\n2 green"])
def test_the_classes_of_masks_are_matched_by_name(tmp_path, names):
    write(tmp_path, {"images/a.png": PHOTO, "masks/a.png": MASK, "classes.txt": names})
    with warnings_of("no class for: red"):
        found = matched(segment, tmp_path, class_names=["background", "Green", "blue"])
    assert (found.targets[0][0] == np.array([0, -1, 1])[MASK]).all()


def test_a_segmenter_with_no_names_takes_those_of_the_data(tmp_path):
    write(tmp_path, {"images/a.png": PHOTO, "masks/a.png": MASK, "classes.txt": "bg\nred\ngreen"})
    found = matched(segment, tmp_path)
    assert found.models[0].class_names == ("bg", "red", "green")
    assert (found.targets[0][0] == MASK).all()


def test_a_list_of_classes_that_may_or_may_not_count_the_background(tmp_path):
    write(tmp_path, {"images/a.png": PHOTO, "masks/a.png": MASK, "classes.txt": "a\nb\nc"})
    with pytest.raises(InputError, match="0 could be either"):
        matched(segment, tmp_path, class_names=["background", "a", "b"])
    assert (matched(segment, tmp_path, class_names=["c", "b", "a"]).targets[0][0] == 2 - MASK).all()


def test_a_bad_photo_is_skipped_with_its_mask(tmp_path):
    files = {"images/a.png": "junk", "masks/a.png": 0 * MASK}
    write(tmp_path, files | {"images/b.png": PHOTO, "masks/b.png": MASK})
    with warnings_of("Skipped 1 of 2"):
        found = matched(segment, Dataset.parse(tmp_path, skip_bad_files=True))
    assert (found.targets[0] == MASK[None]).all()


def test_a_classifier_keeps_its_classes_and_gets_no_mask(tmp_path):
    write_images(
        tmp_path / "scans", "benign/1.png", "bad/2.png", "bad/2_mask.png", "benign/1_mask.png"
    )
    assert contents(read(tmp_path / "scans")) == [(1, "bad"), (0, "benign")]
    write_images(tmp_path / "faces", "mask/1.png", "no_mask/1.png", "plain/1.png")
    assert contents(read(tmp_path / "faces")) == [(0, "mask"), (1, "no_mask"), (2, "plain")]


def test_masks_that_pair_with_no_image_are_no_photos(tmp_path):
    write_images(tmp_path, "images/a.png", "masks/b.png")
    with pytest.raises(InputError, match="give each the name of its image"):
        matched(segment, tmp_path, ignore_labels=True)


# Boxes


@pytest.mark.parametrize("data", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("config", "folder"),
    [
        ("path: /gone/set\ntrain: images/train\nval: images/val\ntest:", "images/{}"),
        ("train: ../train/images\nval: ../val/images\ntest: ../test/images", "{}/images"),
        ("train: C:\\set\\images\\train\nval: [C:\\set\\images\\val]", "images/{}"),
        ("train: train.txt\nval: val.txt", "images/{}"),
        ("train: train\nval: val", "{}"),
    ],
)
def test_yolo_folders(tmp_path, config, folder, data):
    files = {"data.yaml": f"{config}\nnames: [green, red]"}
    for split in ("train", "val"):
        images = folder.format(split)
        files |= {f"{images}/a.png": PHOTO, f"{images}/b.png": PHOTO}
        files |= {f"{images.replace('images', 'labels')}/a.txt": YOLO}
        files |= {f"{split}.txt": f"./{images}/a.png\n/gone/{images}/b.png"}
    write(tmp_path, files)
    found = matched(detect, tmp_path / data, class_names=["red", "N/A", "N/A", "green"])
    expected = [[*BOXES[0][:4], 3], [*BOXES[1][:4], 0]]
    assert_boxes(found, [f"{images}/a.png", f"{images}/b.png"], expected)
    assert not found.targets[0][1].any()


@pytest.mark.parametrize(
    "text",
    [
        YOLO.replace("\n", " 0.9\r\n\n"),
        YOLO.replace(".", ","),
        YOLO.replace(" ", ",") * 2,
        "".join(
            f"{c} {x / 90} {y / 60} {r / 90} {y / 60} {r / 90} {b / 60}\n"
            for x, y, r, b, c in BOXES
        ),
    ],
    ids=["scores", "decimal commas", "commas, twice", "polygons"],
)
def test_yolo_lines_with_no_names_go_by_number(tmp_path, text):
    write(tmp_path, {"a.png": PHOTO, "a.txt": text})
    assert_boxes(matched(detect, tmp_path), ["a.png"])


def test_voc_leaves_out_what_is_difficult_and_follows_a_resized_image(tmp_path):
    hard = "<object><name>red</name><difficult>1</difficult></object>"
    doubled = [[*(2 * x for x in box[:4]), box[4]] for box in BOXES]
    for text in (voc(more=hard), voc(size=(0, 0)), voc(doubled, (120, 180))):
        write(tmp_path, {"a.png": PHOTO, "a.xml": text})
        assert_boxes(matched(detect, tmp_path, class_names=NAMES), ["a.png"])


@pytest.mark.filterwarnings("ignore:.* measured without labels")
@pytest.mark.parametrize(("model", "task"), [(segment, "masks"), (classify, "embeddings")])
def test_the_folders_of_voc_serve_a_model_of_another_task(tmp_path, model, task):
    files = {"JPEGImages/a.png": PHOTO, "Annotations/a.xml": voc(), "ImageSets/Main/test.txt": "a"}
    write(tmp_path, files)
    assert list(matched(model, tmp_path, task=task).data.files) == ["JPEGImages/a.png"]


@pytest.mark.parametrize(
    ("annotations", "data"),
    [
        ("annotations/instances_{}2017.json", ""),
        ("annotations/instances_{}2017.json", "annotations/instances_val2017.json"),
        ("{}2017/_annotations.coco.json", ""),
    ],
)
def test_coco_without_its_crowds(tmp_path, annotations, data):
    files = {"train2017/a.png": PHOTO, "val2017/a.png": PHOTO}
    files |= {annotations.format(split): coco("a.png") for split in ("train", "val")}
    if "instances" in annotations:
        files["annotations/captions_val2017.json"] = coco("a.png")
    write(tmp_path, files)
    assert_boxes(matched(detect, tmp_path / data, class_names=NAMES), ["val2017/a.png"])
    by_id = [[*box[:4], 7 + box[4]] for box in BOXES]
    assert_boxes(matched(detect, tmp_path / data), ["val2017/a.png"], by_id)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 33 22 18 15"}, "Line 1 .* shares of the image's sides"),
        ({"a.txt": "\nred 0.5 0.5 0.1 0.1"}, "Line 2 .* no class number"),
        ({"a.txt": YOLO, "classes.txt": "red"}, "Line 2 .* only 1 are named"),
        ({"a.txt": YOLO, "data.yaml": "names: [red\nval: ."}, "Line 2 .* no YAML"),
        ({"a.xml": voc()[:-9]}, "is no XML"),
        ({"a.xml": voc(size=(90, 60))}, "is for an image of 90x60"),
        ({"a.xml": voc().replace("<xmax>42", "<xmax>")}, "no number in a <bndbox/xmax>"),
        ({"c.json": coco("a.png").replace("bbox", "caption")}, "lacks a `bbox`"),
        ({"c.json": coco("a.png")[:-9]}, "is no JSON"),
    ],
)
def test_boxes_that_cannot_be_read_stop_only_what_needs_them(tmp_path, files, message):
    write(tmp_path, {"a.png": PHOTO} | files)
    with pytest.raises(InputError, match=f"{message}.*ignore_labels"):
        matched(detect, tmp_path, class_names=NAMES)
    assert matched(detect, tmp_path, ignore_labels=True).targets is None
    assert matched(classify, tmp_path).data.labels is None


def test_the_hash_of_files_covers_their_labels_whatever_the_model(tmp_path):
    def digest(text, **options):
        source = Dataset.parse(write(tmp_path, {"a.png": PHOTO, "a.txt": text}))
        return source.hash_of(matched(detect, source, **options).data)

    assert (
        digest(YOLO) == digest(YOLO + "\n", image_size=(8, 8)) != digest(YOLO.replace("1 ", "0 "))
    )


# Tags


def tag(images):
    return 0.1 + 0.8 * images.mean(axis=(1, 2))


def tagged(data, **options):
    return matched(tag, data, task="tags", **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", "file,tags\na.png,cat;dog\nb.png,\nc.png,dog\nd.png,cat; yak\ne.png,cat"),
        ("l.csv", "id,tags\na,cat dog\nb,\nc,dog\nd,cat yak\ne,cat"),
        ("l.csv", 'file,age,labels\na,1,"cat, dog"\nb,2,NaN\nc,3,dog\nd,4,"cat,yak"\ne,5,cat'),
        ("l.csv", "id,tags\na,\"['cat', 'dog']\"\nb,[]\nc,['dog']\nd,['cat' 'yak']\ne,['cat']"),
        ("l.csv", "file,label\na,cat\na,dog\nb,\nc,dog\nd,cat\nd,yak\ne,cat"),
        ("l.csv", "file,label\na,0 1\nb,\nc,1\nd,0 2\ne,0"),
        ("l.csv", "id,sex,cat,dog,yak\na,m,1,1,0\nb,f,0,0,0\nc,f,0,1,0\nd,m,1,0,1\ne,m,1,,"),
        ("l.csv", "id,cat,dog,yak\na,1,1,-1\nb,-1,-1,-1\nc,-1,1,-1\nd,1,-1,1\ne,1,-1,-1"),
        ("_classes.csv", "filename,cat,dog,yak\na,1,1,0\nb,0,0,0\nc,0,1,0\nd,1,0,1\ne,1,0,0"),
        (
            "metadata.jsonl",
            "\n".join(
                json.dumps({"file_name": f"{x}.png", "tags": tags.split()})
                for x, tags in zip("abcde", ["cat dog", "", "dog", "cat yak", "cat"], strict=True)
            ),
        ),
    ],
)
def test_tags_from_a_table(tmp_path, name, text):
    write(tmp_path, {f"{x}.png": PHOTO for x in "abcde"} | {name: text})
    data = tmp_path / name if name == "l.csv" else tmp_path
    expected = np.array([[1, 1, 0], [0, 0, 0], [0, 1, 0], [1, 0, 1], [1, 0, 0]])
    assert (tagged(data).targets[0] == expected).all()
    if "cat" in text:
        found = tagged(data, class_names=["Yak", "Dog", "Cat"])
        assert (found.targets[0] == expected[:, ::-1]).all()


def test_class_folders_are_one_tag_each_and_a_space_need_not_part_two(tmp_path):
    table = "file,kind\ncat/a.png,cat\nsea lion/a.png,sea lion"
    write(tmp_path, {"cat/a.png": PHOTO, "sea lion/a.png": PHOTO, "l.csv": table})
    names = ["sea lion", "yak", "cat"]
    assert tagged(tmp_path, class_names=names).targets[0].tolist() == [[0, 0, 1], [1, 0, 0]]
    with warnings_of("never gives the tags yak"):
        data = with_table_options(tmp_path / "l.csv", {"label_column": "kind"})
        assert tagged(data, class_names=names).targets[0].tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,tags\na,cat;dog\nb,Cat\nc,yak", "'Cat' and 'cat' look like one"),
        ("file,x,y,z\na,1,1,0\nb,0,-1,1\nc,0,0,1", "Line 3 .* has '-1' as its y"),
        ("file,tags\na,cat;dog\nb,cat\nc,dog", "which output of m each is.*`class_names`"),
    ],
)
def test_tags_that_are_ambiguous(tmp_path, text, message):
    write(tmp_path, {f"{x}.png": PHOTO for x in "abc"} | {"l.csv": text})
    with pytest.raises(InputError, match=f"{message}.*ignore_labels"):
        tagged(tmp_path / "l.csv")
    assert len(tagged(tmp_path / "l.csv", ignore_labels=True).data) == 3
