"""What a LiteRT file holds beside its graph. tests/matrix has the real writer of metadata."""

import json
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import assert_close

import tfinv
from tfinv import InputError, TfinvWarning

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 4, 4, 3), "uint8")
MEANS = IMAGES.mean(axis=(1, 2))
NAMES = ("red", "green", "blue")


def tensor(shape, kind, buffer=0, **quantisation):
    levels = schema.QuantizationParametersT(**quantisation) if quantisation else None
    return schema.TensorT(shape, kind, buffer, f"tensor{len(shape)}", levels)


def means(path, metadata=None, files=(), kind=schema.TensorType.FLOAT32, axis=0, **quantisation):
    """Writes a model that returns the mean of each channel."""
    tensors = [
        tensor([1, 4, 4, 3], kind, **quantisation),
        tensor([2], schema.TensorType.INT32, 1),
        tensor([1, 3], kind, **quantisation),
        tensor([2], schema.TensorType.INT32, 1, scale=[1, 1], zeroPoint=[0, 0]),
    ]
    tensors[3].quantization.quantizedDimension = axis
    mean = schema.OperatorT(0, [0, 1], [2], schema.BuiltinOptions.ReducerOptions)
    mean.builtinOptions = schema.ReducerOptionsT()
    code = schema.BuiltinOperator.MEAN
    contents = [None, np.array([1, 2], "int32").view("uint8"), list(metadata or b"")]
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, [0], [2], [mean])],
        buffers=list(map(schema.BufferT, contents)),
        metadata=[schema.MetadataT("TFLITE_METADATA", 2)] if metadata else [],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (path := path / "model.tflite").write_bytes(builder.Output())
    for name, text in dict(files).items():
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(name, text)
    return path


def described(mean, std, locales=()):
    """Returns a TFLITE_METADATA flatbuffer. A table is a dict by the places of its fields."""
    builder = flatbuffers.Builder()

    def built(value):
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, tuple):
            return builder.CreateNumpyVector(np.array(value, "float32"))
        if isinstance(value, list):
            items = list(map(built, value))
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        offsets = {place: built(each) for place, each in value.items() if type(each) is not int}
        builder.StartObject(max(value) + 1)
        for place, each in value.items():
            if place in offsets:
                builder.PrependUOffsetTRelativeSlot(place, offsets[place], 0)
            else:
                builder.PrependUint8Slot(place, each, 0)
        return builder.EndObject()

    images = {4: [{0: 1, 1: {0: mean, 1: std}}]}
    scores = {6: [{0: f"{locale}.txt", 2: 2, 3: locale} for locale in locales]}
    builder.Finish(built({3: [{2: [images], 3: [scores]}]}), b"M001")
    return builder.Output()


def test_the_mean_the_std_and_the_labels_of_each_locale_are_used(tmp_path):
    files = {"de.txt": "rot\ngrün\nblau\n", "en.txt": "red\r\ngreen\r\nblue\r\n"}
    path = means(tmp_path, described((10, 20, 30), (50,), ["de", "en"]), files)
    model = tfinv.load(path)
    assert_close(model.predict(IMAGES), (MEANS - [10, 20, 30]) / 50)
    assert (model.class_names, model.card.class_aliases[1]) == (NAMES, ("grün",))
    model = tfinv.load(path, input_range=(0, 1), class_names=list("abc"))
    assert_close(model.predict(IMAGES), MEANS / 255)
    assert model.class_names == ("a", "b", "c")


@pytest.mark.parametrize(("kind", "zero"), [("UINT8", 0), ("INT8", -128)])
def test_a_quantised_input_gets_the_pixels_as_its_levels(kind, zero, tmp_path):
    """Even if the mean and the std say that nothing is scaled, as they often do."""
    kind = getattr(schema.TensorType, kind)
    path = means(tmp_path, described((0,), (1,)), kind=kind, scale=[0.01], zeroPoint=[zero])
    assert_close(tfinv.load(path).predict(IMAGES), MEANS / 100, 0.01)


def test_a_mean_for_each_channel_comes_before_quantising(tmp_path):
    metadata = described((100, 120, 140), (60,))
    path = means(tmp_path, metadata, kind=schema.TensorType.INT8, scale=[0.025], zeroPoint=[0])
    assert_close(tfinv.load(path).predict(IMAGES), (MEANS - [100, 120, 140]) / 60, 0.025)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"labels.txt": "red\ngreen\nblue", "LICENSE.txt": "a\nb\nc"}, NAMES),
        ({"labels.txt": "\ngreen\nblue\n"}, ("0", "green", "blue")),
        ({"metadata.json": json.dumps({"names": dict(enumerate(NAMES))})}, NAMES),
        ({"en.txt": str({"task": "classify", "names": dict(enumerate(NAMES))})}, NAMES),
    ],
)
def test_appended_labels_and_those_of_ultralytics(files, names, tmp_path):
    metadata = described((0,), (255,), ["en"]) if "en.txt" in files else None
    assert tfinv.load(means(tmp_path, metadata, files)).class_names == names


@pytest.mark.parametrize(
    ("metadata", "files", "cause"),
    [
        (described((0,), (0,)), {}, "its std"),
        (described((0,), (1,), ["en"]), {}, "en.txt is not in it"),
        (b"\xff" * 16, {}, "not understood"),
        (None, {"labels_a.txt": "a\nb\nc", "labels_b.txt": "c\nb\na"}, "does not say which"),
    ],
    ids=["std", "missing", "damaged", "two"],
)
def test_metadata_that_is_not_understood_is_named_and_left_out(metadata, files, cause, tmp_path):
    with pytest.warns(TfinvWarning, match=cause):
        model = tfinv.load(means(tmp_path, metadata, files))
    assert model.class_names is None
    assert_close(model.predict(IMAGES), MEANS / 255)


def test_a_bias_with_its_kernels_quantised_axis_is_not_called_damaged(tmp_path):
    assert_close(tfinv.load(means(tmp_path, axis=3)).predict(IMAGES), MEANS / 255)


def test_no_image_is_remembered_by_a_variable(tmp_path):
    """An RNN of one step, which adds its input to its state."""
    real = schema.TensorType.FLOAT32
    shapes = [[1, 16], [2, 16], [2, 2], [2], [1, 2], [1, 2]]
    buffers = [0, 1, 2, 3, 0, 0]
    tensors = [tensor(shape, real, buffer) for shape, buffer in zip(shapes, buffers, strict=True)]
    tensors[4].isVariable = True
    step = schema.OperatorT(0, [0, 1, 2, 3, 4], [5], schema.BuiltinOptions.RNNOptions)
    step.builtinOptions = schema.RNNOptionsT()
    weights = [np.eye(2, 16), np.eye(2), np.zeros(2)]
    contents = [None, *(each.astype("float32").ravel().view("uint8") for each in weights)]
    code = schema.BuiltinOperator.RNN
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, [0], [5], [step])],
        buffers=list(map(schema.BufferT, contents)),
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (path := tmp_path / "rnn.tflite").write_bytes(builder.Output())
    assert_close(tfinv.load(path).predict(IMAGES[..., :1]), IMAGES[:, 0, :2, 0] / 255)
    with pytest.raises(InputError, match="row of 16 numbers"):
        tfinv.load(path).predict(IMAGES[:, :2, :, :1])
