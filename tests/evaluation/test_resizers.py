"""Resizers: each against its real library, and all against models whose answers are known."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import select

import tfinv
from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import ImageForm
from tfinv.report.preparation import preparation
from tfinv.report.remarks import remarks
from tfinv.report.terminal import print_report
from tfinv.transforms.files import RESIZERS

pytestmark = pytest.mark.usefixtures("blank_figures")

LIBRARIES = {each.name: each for each in RESIZERS if each.call}
MODULES = {"pillow": "PIL", "opencv": "cv2", "pytorch": "torchvision"}
FORMS = [
    ImageForm((48, 64), 3),
    ImageForm((56, 56), 3, "crop", 0.875, "bicubic"),
    ImageForm((40, 56), 1, "crop"),
    ImageForm((48, 64), 3, resampling="aliased"),
    ImageForm((48, 64), 3, resampling="nearest"),
    ImageForm((40, 56), 3, "crop", resampling="aliased"),
    ImageForm((40, 56), 3, "crop", resampling="nearest"),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Photo-like JPEGs with fine detail, of odd sizes and of twice the input's."""
    folder, random = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    for height, width in [(201, 333), (480, 270), (96, 128), (50, 70)]:
        coarse = Image.fromarray(random.integers(40, 215, (9, 9, 3), np.uint8))
        pixels = np.asarray(coarse.resize((width, height))) + random.normal(
            0, 20, (height, width, 1)
        )
        Image.fromarray(np.uint8(pixels.clip(0, 255))).save(folder / f"{height}.jpg", quality=95)
    return sorted(folder.iterdir())


def opened(path):
    with Image.open(path) as image:
        return image.copy()


def by_default(library, path, height, width):
    """Resizes as a user of that library would, with no option."""
    image = opened(path)
    if library == "pillow":
        return np.asarray(image.resize((width, height)))
    module = pytest.importorskip(MODULES.get(library, library))
    if library == "opencv":
        return module.resize(module.imread(str(path)), (width, height))[..., ::-1]
    if library == "tensorflow":
        return module.image.resize(np.asarray(image), (height, width)).numpy()
    if library == "keras":
        return np.asarray(module.utils.load_img(path, target_size=(height, width)))
    tensor = module.io.decode_image(str(path))
    return module.transforms.Resize((height, width))(tensor).permute(1, 2, 0).numpy()


@pytest.mark.parametrize("form", FORMS[:2], ids=["stretch", "crop"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_resizer_is_its_library_to_a_grey_level_or_two(library, form, files):
    for path in files:
        size, (top, left) = form.placement(*opened(path).size[::-1])
        real = by_default(library, path, *size)[top:, left:][: form.size[0], : form.size[1]]
        ours = 255 * decode(path, form.changed(**LIBRARIES[library].decoding))
        assert np.abs(ours - real).max() <= 1.5, path.name


@pytest.mark.parametrize("form", FORMS, ids=lambda form: f"{form.resize}-{form.resampling}")
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_lines_of_a_report_give_the_pixels_that_were_measured(library, form, files):
    pytest.importorskip(MODULES.get(library, library))
    for path in files:
        exec(preparation(library, form), found := {"path": str(path)})
        image = found["image"]
        image = image.permute(1, 2, 0).numpy() if hasattr(image, "permute") else image
        assert np.abs(255 * decode(path, form) - np.atleast_3d(image)).max() <= 2, path.name


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """Two classes, dark and light, of 48x72. Fine stripes lie on both, and a bar at the left."""
    folder = tmp_path_factory.mktemp("stripes")
    for number in range(80):
        pixels = np.full((48, 72), (70, 160)[number % 2] + number // 2, np.uint8)
        pixels[::2] -= 30
        pixels[:, :6] = 255
        (path := folder / ("dark", "light")[number % 2] / f"{number}.png").parent.mkdir(
            exist_ok=True
        )
        Image.fromarray(pixels).save(path)
    return folder


def upset_by(is_upset):
    def model(batch):
        middle = batch[:, 3:-3, 4:-3, 0]
        is_light = (middle.mean(axis=(1, 2)) > 0.47) ^ is_upset(batch[..., 0], middle)
        return np.stack([~is_light, is_light], axis=1) * 5.0

    return model


ALIASING = upset_by(lambda _, middle: middle.std(axis=(1, 2)) > 0.03)
CROPPING = upset_by(lambda whole, _: whole[:, :, 0].min(axis=1) < 0.9)
FEEDING = {"image_size": (16, 16), "input_range": (0, 1), "verbose": False}


def by_resizer(results):
    rows = select(results.rows, transform="resizer", metric="ptop1")
    return {row.get("resizer"): row["value"] for row in rows}


@pytest.mark.parametrize(
    ("model", "culprits"), [(ALIASING, {"opencv", "tensorflow", "keras"}), (CROPPING, {"crop"})]
)
def test_the_resizers_that_change_answers_are_named(model, culprits, stripes, capsys):
    results = tfinv.evaluate({"m": model}, data=stripes, resizers=True, **FEEDING)
    expected = {each.name: float(each.name in culprits) for each in RESIZERS}
    assert by_resizer(results) == {None: 1, **expected}
    assert results.about["verdict"] == {"m": "fragile"}
    words = [each.words for each in RESIZERS if each.name in culprits]
    assert set(results.images.change) == {"; ".join(words)}
    print_report(results)
    said = " ".join(capsys.readouterr().out.split())
    assert {each.words for each in RESIZERS if each.words in said} == set(words)
    assert ("antialias=True" in said) == ("tensorflow" in culprits)
    assert "Image.BILINEAR" in said
    assert "Next: If you can, make production resize as training did" in said
    assert "That is only assumed" in said
    assert "only if training used the assumed filter:" in said


def test_arrays_that_are_larger_than_the_input_are_originals_too(stripes):
    images = np.array([Image.open(path) for path in sorted(stripes.glob("*/*"))])
    results = tfinv.evaluate(ALIASING, images, np.arange(80) // 40, resizers=True, **FEEDING)
    assert {name for name, share in by_resizer(results).items() if share} == {
        *(None, "opencv", "tensorflow", "keras")
    }


def test_a_default_audit_shows_them_without_judging(stripes, tmp_path):
    still = {"subpixel": False, "translate": 0, "rotate": 0, "scale": (1, 1), "contrast": 0.01}
    results = tfinv.audit({"m": ALIASING}, data=stripes, require="ptop1<0.05", **still, **FEEDING)
    assert by_resizer(results)["opencv"] == 1
    assert results.about["verdict"] == {"m": "stable"}
    assert not results.record.failed_checks
    page = results.save(tmp_path).read_text("utf-8")
    assert "Production may get other answers" in page
    assert "In place of cv2.resize" in page
    named = tfinv.audit({"m": ALIASING}, data=stripes, resizers=True, baseline=tmp_path, **FEEDING)
    assert named.about["verdict"] == {"m": "fragile"}
    assert any("resizer" in check.name for check in named.record.checks)


def test_originals_that_are_no_larger_are_said_to_be_so(stripes, tmp_path, capsys):
    feeding = FEEDING | {"image_size": (48, 72)}
    model = upset_by(lambda whole, _: False)
    results = tfinv.audit(model, data=stripes, **feeding)
    assert not by_resizer(results)
    print_report(results)
    assert "originals that are larger" in " ".join(capsys.readouterr().out.split())
    cause = "larger than the model's input, but the images are about 48x72, and it takes 48x72"
    for named in ({"resizers": True}, {"require": "resizer.ptop1<0.1"}):
        with pytest.raises(tfinv.InputError, match=cause):
            tfinv.audit(model, data=stripes, **named, **feeding)
    with pytest.raises(tfinv.InputError, match="larger than the model's input"):
        tfinv.train("mlp", "digits", out=tmp_path, limit=50, resizers=True, verbose=False)


def test_a_model_that_was_trained_on_aliased_images_is_compared_with_those(stripes, capsys):
    told = {"resizers": True, "resized_by": "image_dataset_from_directory", **FEEDING}
    expects_aliasing = upset_by(lambda _, middle: middle.std(axis=(1, 2)) < 0.03)
    results = tfinv.evaluate({"m": expects_aliasing}, data=stripes, **told)
    assert select(results.rows, transform="none", metric="accuracy")[0]["value"] == 1
    shares = by_resizer(results)
    assert (shares["tensorflow"], shares["opencv"], shares["pillow"]) == (0, 0, 1)
    print_report(results)
    said = " ".join(capsys.readouterr().out.split())
    assert "without anti-aliasing, which is the model's own way" in said
    assert "its accuracy is 100.0%, and in other ways 0.0% to 100.0%." in said
    assert "own way unless training cropped the centre" in said
    assert "In place of Image.resize:" in said
    assert "In place of tf.image.resize" not in said
    with pytest.raises(tfinv.InputError, match="first two are Keras' functions"):
        tfinv.load(expects_aliasing, resized_by="keras")


@pytest.fixture(scope="module")
def bare_file(tmp_path_factory):
    keras.utils.set_random_seed(0)
    layers = [keras.Input((16, 16, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
    keras.Sequential(layers).save(path := tmp_path_factory.mktemp("bare") / "mine.keras")
    return path


@pytest.mark.parametrize("resized_by", ["image_dataset_from_directory", "load_img"])
def test_an_export_gives_the_scores_of_the_notebook(resized_by, bare_file, files, tmp_path):
    if resized_by == "load_img":
        pixels = np.array([keras.utils.load_img(path, target_size=(16, 16)) for path in files])
    else:
        pixels = np.array([tf.image.resize(np.asarray(opened(path)), (16, 16)) for path in files])
    expected = keras.saving.load_model(bare_file).predict_on_batch(pixels / 255)
    folder = tfinv.export(bare_file, tmp_path / "mine", resized_by=resized_by, input_range=(0, 1))
    serve = tf.saved_model.load(str(folder)).signatures["serve_bytes"]
    served = serve(image_bytes=tf.constant([path.read_bytes() for path in files]))["scores"]
    np.testing.assert_allclose(served, expected, atol=0.01)
    large = np.asarray(opened(files[-1]))[None]
    with pytest.warns(tfinv.TfinvWarning, match="are resized"):
        np.testing.assert_allclose(tfinv.load(folder).predict(large), expected[-1:], atol=0.01)
    assert not tfinv.load(folder).card.is_resizing_assumed


def test_an_export_does_not_turn_an_assumption_into_a_record(bare_file, tmp_path, capsys):
    folder = tfinv.export(bare_file, tmp_path / "mine", input_range=(0, 1))
    assert "were resized in another way" in capsys.readouterr().err
    assert tfinv.load(folder).card.is_resizing_assumed


ONLY_RESIZERS = {"subpixel": False, "translate": 0, "rotate": 0, "scale": (1, 1), "resizers": True}


def test_a_baseline_refuses_another_filter_that_was_not_named(stripes):
    given = {"data": stripes, **FEEDING}
    before = tfinv.audit(CROPPING, resized_by="opencv", **ONLY_RESIZERS, **given)
    with pytest.raises(tfinv.InputError, match=r"was `resized_by='opencv'.*'pytorch'` if the"):
        tfinv.audit(CROPPING, baseline=before, **given)
    again = tfinv.audit(CROPPING, baseline=before, resized_by="tensorflow", **given)
    assert again.record.checks
    assert not again.record.failed_checks


def test_a_requirement_can_name_one_resizer(stripes):
    required = ["resizer.pillow.ptop1<0.05", "resizer.opencv.ptop1<0.05"]
    results = tfinv.audit(ALIASING, data=stripes, require=required, **ONLY_RESIZERS, **FEEDING)
    assert [check["passed"] for check in results.about["checks"]] == [True, False]
    with pytest.raises(tfinv.InputError, match="opencv"):
        tfinv.audit(ALIASING, data=stripes, require="resizer.opnecv.ptop1<0.05", **FEEDING)


def test_no_single_resizer_is_less_accurate_than_all_together(stripes):
    """It is wrong on the lightest 10 of the 80 images, unless they are aliased."""
    model = upset_by(lambda _, m: (m.mean(axis=(1, 2)) > 0.684) & (m.std(axis=(1, 2)) < 0.03))
    results = tfinv.evaluate(model, data=stripes, resizers=True, **FEEDING)
    rows = select(results.rows, transform="resizer", metric="accuracy")
    accuracies = {row.get("resizer"): row["value"] for row in rows}
    assert (accuracies[None], accuracies["pillow"], accuracies["opencv"]) == (0.875, 0.875, 1)


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.parametrize("source", ["arrays", "files"])
def test_only_a_run_that_read_files_knows_how_its_images_were_resized(source, stripes, tmp_path):
    data = stripes
    if source == "arrays":
        images = np.array([opened(path).resize((16, 16)) for path in sorted(stripes.glob("*/*"))])
        np.savez(data := tmp_path / "small.npz", images=images, labels=np.arange(80) // 40)
    quick = {"image_size": (16, 16), "pad": 0, "epochs": 1, "verbose": False}
    run = tfinv.train("mlp", data=data, out=tmp_path / "run", **quick)
    (tmp_path / "small.npz").unlink(missing_ok=True)
    results = tfinv.audit(run, data=stripes, ignore_labels=True, verbose=False, **ONLY_RESIZERS)
    (resizing,) = results.about["resizing"].values()
    assert resizing["is_assumed"] == (source == "arrays")


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.parametrize("unread", [0, 15, 40])
def test_an_audit_says_how_many_files_serve_bytes_cannot_decode(
    unread, bare_file, tmp_path, random
):
    (photos := tmp_path / "photos").mkdir()
    for number in range(40):
        image = Image.fromarray(random.integers(0, 256, (24, 24, 3), np.uint8))
        image.save(photos / f"{number}.{'webp' if number < unread else 'png'}")
    folder = tfinv.export(bare_file, tmp_path / "mine", input_range=(0, 1))
    results = tfinv.audit(folder, data=photos, verbose=False, **ONLY_RESIZERS)
    (found,) = results.about["disagreements"]
    assert (found["images"], found["unread"], found["differing"]) == (40 - unread, unread, [])
    said = remarks(results)[0]
    assert (f"cannot decode {unread} of 40 files" in said) == (unread > 0)
    assert ("gives the audit's prediction for each" in said) == (unread < 40)
