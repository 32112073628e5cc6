"""What releases of Keras save of keras.applications, and of the usual ways to build on those."""

from importlib.metadata import version

import keras
import numpy as np
import pytest
from producing import opens, produced

import tfinv
from tfinv import InputError
from tfinv.loading.keras2.upgrading import release_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

NEWEST = version("keras")
REQUIREMENTS = {
    "2.15.0": ("tensorflow-cpu==2.15.1",),
    **{
        release: ("tensorflow-cpu==2.16.2", f"keras=={release}")
        for release in ("3.0.5", "3.4.1", "3.8.0", "3.12.0")
    },
    NEWEST: (),
}
FORMS = {
    "model.keras": "`.keras` file",
    "model.h5": "`.h5` file",
    "saved_model": "SavedModel",
}
FILES = ("model.keras", "model.h5")

# One model of each family, with the least side that it takes.
SIDES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "VGG16": 32,
    "Xception": 71,
}
SIDES_IN_KERAS2 = SIDES | {"RegNetX002": 32, "RegNetY002": 32, "ResNetRS50": 32}
WITH_ARITHMETIC = ("ConvNeXtTiny", "MobileNetV3Small")
APPLICATIONS = {
    "2.15.0": SIDES_IN_KERAS2,
    "3.0.5": WITH_ARITHMETIC,
    "3.4.1": SIDES,
    "3.8.0": WITH_ARITHMETIC,
    "3.12.0": WITH_ARITHMETIC,
    NEWEST: SIDES,
}

TRANSFER_MODELS = {
    "sequential": "Sequential around a backbone",
    "flattened": "Rescaling, a backbone and Flatten",
    "augmented": "augmentation layers",
    "fine_tuned": "a partly frozen backbone",
    "refrozen": "a frozen backbone whose last layers train",
    "mobilenet_input": "MobileNetV2's preprocess_input",
    "resnet_input": "ResNet50's preprocess_input",
    "densenet_input": "DenseNet's preprocess_input",
    "mobilenet_lambda": "MobileNetV2's preprocess_input in a Lambda",
    "vgg_lambda": "VGG16's preprocess_input in a Lambda",
    "continued": "a head on a backbone's output",
    "cropped": "RandomCrop",
    "attending": "attention with ConvNeXt's layers",
    "ensemble": "an ensemble",
    "assorted": "assorted layers",
    "mixed_precision": "mixed precision",
}
ALSO_EXPORTED = ("sequential", "resnet_input")

LAMBDA_MODULES = {
    "mobilenet_lambda": "keras.applications.mobilenet_v2",
    "vgg_lambda": "keras.applications.vgg16",
}


def can_save(release, name, file):
    """Each release fails to write some of these models."""
    if file == "model.keras":
        return not (name == "resnet_input" and release in ("2.15.0", "3.0.5"))
    if file == "model.h5" and release == "3.0.5":
        return name in (*SIDES, "continued", "assorted")
    return not (name == "augmented" and release.startswith("3."))


def imports_for(release, name):
    """These releases do not record whose preprocess_input a Lambda layer calls."""
    is_unnamed = (3, 0) <= release_of(release) < (3, 16)
    return [LAMBDA_MODULES[name]] if is_unnamed and name in LAMBDA_MODULES else []


def entry(release, name, file, example):
    remark = "".join(f"Needs `--import {module}`" for module in imports_for(release, name))
    return opens(f"Keras {release}", FORMS[file], example, release, name, file, remark=remark)


def transfer_folder(release, name):
    return produced("keras_transfer.py", requirements=REQUIREMENTS[release]) / name


def assert_producers_scores(path, share=0.01, **options):
    """The error may be that share of the difference between two images."""
    with np.load(path.parent / "answers.npz") as file:
        answers = dict(file)
    expected = answers["scores"].astype("float32")
    spread = np.ptp(expected, axis=0).max()
    assert spread > 1e-3
    keras.backend.clear_session(free_memory=False)  # names are numbered as in a new process
    scores = tfinv.load(path, input_range=(0, 255), **options).predict(answers["images"])
    np.testing.assert_allclose(scores, expected, rtol=0, atol=share * spread)


@pytest.mark.parametrize(
    ("release", "name", "file"),
    [
        entry(release, name, file, name)
        for release, names in APPLICATIONS.items()
        for name in names
        for file in FILES
        if can_save(release, name, file)
    ],
)
def test_an_application(release, name, file):
    side = str(SIDES_IN_KERAS2[name])
    folder = produced("keras_application.py", name, side, requirements=REQUIREMENTS[release])
    assert_producers_scores(folder / file)


@pytest.mark.parametrize(
    ("release", "name", "file"),
    [
        entry(release, name, file, example)
        for release in REQUIREMENTS
        for name, example in TRANSFER_MODELS.items()
        for file in (FORMS if name in ALSO_EXPORTED else FILES)
        if can_save(release, name, file)
    ],
)
def test_transfer_learning(release, name, file):
    path = transfer_folder(release, name) / file
    share = 0.1 if name == "mixed_precision" else 0.01  # float16 has three digits
    assert_producers_scores(path, share, imports=imports_for(release, name))


@pytest.mark.parametrize("release", REQUIREMENTS)
def test_weights_alone_get_the_true_cause(release):
    files = list(transfer_folder(release, "sequential").glob("*weights.h5"))
    assert files
    for file in files:
        with pytest.raises(InputError, match="holds weights or other data, but no model"):
            tfinv.load(file)
