"""The graph of an export: its signatures, the decoding of PNG and JPEG, and each weight once."""

from collections.abc import Callable

import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.data.images.image_files import LUMA, SIXTEEN_BITS
from tfinv.data.images.image_form import PixelRange, resize_in_graph
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.exporting.orientation import upright
from tfinv.graph.capsule_parts import without_decoder
from tfinv.graph.plain_convolutions import with_plain_convolutions
from tfinv.loading.export_layout import BYTES_SIGNATURE, CANVAS_SIGNATURE, DEFAULT_SIGNATURE
from tfinv.loading.model import Model
from tfinv.tasks.class_scores import exported_outputs

DECODER = "decode_files"
"""The function of a saved module that gives the pixels which `serve_bytes` scores."""


class ExportGraph:
    """A model with its preprocessing, traced at inference, and less any decoder."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.preprocessing = model.preprocessing
        self.network = with_plain_convolutions(without_decoder(model.as_keras()))
        self.images_spec = _float_batch("images", self.preprocessing.image_shape)

    def saved_module(self) -> tuple[tf.Module, dict[str, Tensor]]:
        """Returns the object to save, and its signatures."""
        preprocessing = self.preprocessing
        canvases_spec = _float_batch("canvases", preprocessing.canvas_shape)
        # The other signatures call this one, so that the network is traced and stored once.
        answer = _traced(self._answer, canvases_spec)
        signatures = {
            DEFAULT_SIGNATURE: _traced(
                lambda images: answer(preprocessing.in_graph(images)), self.images_spec
            ),
            CANVAS_SIGNATURE: answer,
        }
        module = tf.Module()
        if preprocessing.channels in (1, 3):
            files_spec = tf.TensorSpec((None,), tf.string, name="image_bytes")
            decoder = _traced(lambda encoded: decode_batch(encoded, preprocessing), files_spec)
            setattr(module, DECODER, decoder)  # for the check, and no signature for a server
            signatures[BYTES_SIGNATURE] = _traced(
                lambda encoded: answer(preprocessing.in_graph(decoder(encoded))), files_spec
            )
        # TensorFlow's own variables: tracking Keras' wrappers too would store each weight twice.
        module.weights = list(answer.variables)
        return module, signatures

    def numeric_function(self) -> Tensor:
        """Returns the default signature less its text output, which other runtimes lack."""
        return tf.function(
            lambda images: self._numbers(self.preprocessing.in_graph(images)),
            [self.images_spec],
            autograph=False,
        )

    def _answer(self, canvases: Tensor) -> dict[str, Tensor]:
        numbers = self._numbers(canvases)
        names = tf.constant(self.model.class_names)
        return {**numbers, "class_name": tf.gather(names, numbers["class_id"])}

    def _numbers(self, canvases: Tensor) -> dict[str, Tensor]:
        scores = tf.cast(self.network(canvases, training=False), tf.float32)
        return exported_outputs(scores, self.model.classification.output)


def _float_batch(name: str, shape: tuple[int, ...]) -> tf.TensorSpec:
    return tf.TensorSpec((None, *shape), tf.float32, name=name)


def _traced(function: Callable[[Tensor], Tensor], spec: tf.TensorSpec) -> Tensor:
    return tf.function(function, autograph=False).get_concrete_function(spec)


_PNG_SIGNATURE = b"\x89PNG"
_PNG_BIT_DEPTH_AT = 24  # the colour type follows
_PNG_GREY = 0


def decode_batch(encoded: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Returns upright images in [0, 1] at the data's size, as `image_files.decode` does."""
    pixel_range = preprocessing.pixel_range

    def decode(content: Tensor) -> Tensor:
        pixels = tf.cond(
            tf.io.is_jpeg(content), lambda: _jpeg(content), lambda: _png(content, pixel_range)
        )
        if preprocessing.channels == 1:
            is_grey = tf.reduce_all(pixels == pixels[..., :1], axis=-1, keepdims=True)
            luma = _to_eight_bits(tf.reduce_sum(pixels * LUMA, axis=-1, keepdims=True))
            pixels = tf.where(is_grey, pixels[..., :1], luma)  # grey may have 16 bits
        resized = resize_in_graph(upright(pixels, content), preprocessing.form)
        return tf.clip_by_value(resized, 0, 1)

    spec = tf.TensorSpec(preprocessing.image_shape, tf.float32)
    return tf.map_fn(decode, encoded, fn_output_signature=spec)


def _jpeg(content: Tensor) -> Tensor:
    # TensorFlow's default is a fast, approximate transform; Pillow's is this one.
    pixels = tf.io.decode_jpeg(content, channels=3, dct_method="INTEGER_ACCURATE")
    return tf.cast(pixels, tf.float32) / 255


def _png(content: Tensor, pixel_range: PixelRange | None) -> Tensor:
    def read(channels: int) -> Tensor:
        return tf.cast(tf.io.decode_png(content, channels, tf.uint16), tf.float32)

    # TensorFlow's decoder would take some GIFs too, and not lay them on white.
    is_png = tf.strings.substr(content, 0, len(_PNG_SIGNATURE)) == _PNG_SIGNATURE
    is_png &= tf.strings.length(content) >= _PNG_BIT_DEPTH_AT + 2
    with tf.control_dependencies([tf.Assert(is_png, ["The file is no PNG and no JPEG."])]):
        header = tf.io.decode_raw(tf.strings.substr(content, _PNG_BIT_DEPTH_AT, 2), tf.uint8)
    bit_depth, is_grey = header[0], header[1] == _PNG_GREY
    # Asked to add an alpha channel to a file of under 8 bits, TensorFlow makes it nearly clear.
    values = tf.cond((bit_depth < 8) & ~is_grey, lambda: read(0), lambda: read(4))
    high_bytes = tf.floor(values / 256) / 255  # all that Pillow keeps, unless the file is grey
    colour = tf.where(is_grey, values / 65535, high_bytes)[..., :3]
    if pixel_range and pixel_range != SIXTEEN_BITS:
        black, white = pixel_range
        colour = tf.where(bit_depth == 16, (values[..., :3] - black) / (white - black), colour)
    alpha = tf.where(tf.shape(values)[-1] == 4, high_bytes[..., -1:], 1.0)
    alpha = tf.where(is_grey, tf.sign(values[..., -1:]), alpha)  # grey is clear or opaque
    return tf.where(alpha == 1, colour, _to_eight_bits(colour * alpha + 1 - alpha))


def _to_eight_bits(values: Tensor) -> Tensor:
    return tf.floor(values * 255 + 0.5) / 255
