"""The lines with which each library prepares a file as a measurement did."""

from collections.abc import Callable, Mapping

from tfinv.data.images.image_form import ImageForm, kernel_of


def preparation(library: str, form: ImageForm) -> str:
    """Returns Python that makes `image`, in 0 to 255 and with red first, from `path`."""
    if form.resampling == "nearest" and library in ("tensorflow", "pytorch"):
        library = "pillow"  # they break ties between pixels in another way
    if form.has_border and library in ("tensorflow", "pytorch"):
        library = "pillow"
    return "\n".join(_LINES[library](form))


def _pillow(form: ImageForm) -> list[str]:
    mode = "L" if form.channels == 1 else "RGB"
    return [
        "from PIL import Image, ImageOps",
        f'image = ImageOps.exif_transpose(Image.open(path)).convert("{mode}")',
        *_resized_by_pillow(form),
    ]


def _opencv(form: ImageForm) -> list[str]:
    read = "cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)"
    read = "cv2.imread(path, cv2.IMREAD_GRAYSCALE)" if form.channels == 1 else read
    return [
        "import cv2",
        "from PIL import Image  # no filter of OpenCV gives just these pixels",
        f"image = Image.fromarray({read})",
        *_resized_by_pillow(form),
    ]


def _keras(form: ImageForm) -> list[str]:
    arguments = "path" + ', color_mode="grayscale"' * (form.channels == 1)
    needs_pillow = _crops(form) or form.resampling == "aliased"
    if not needs_pillow:
        arguments += f', target_size={form.size}, interpolation="{form.resampling}"'
    return [
        "import keras",
        *["from PIL import Image"] * needs_pillow,
        f"image = keras.utils.load_img({arguments})",
        *_resized_by_pillow(form) * needs_pillow,
    ]


def _tensorflow(form: ImageForm) -> list[str]:
    sizing, (rows, columns) = _size(form, "image.shape[:2]")
    decoding = f'{1 if form.channels == 1 else 3}, dct_method="INTEGER_ACCURATE"'
    kernel, antialias = kernel_of(form.resampling)
    return [
        "import tensorflow as tf",
        f"image = tf.io.decode_jpeg(tf.io.read_file(path), {decoding})",
        *sizing,
        f'image = tf.image.resize(image, ({rows}, {columns}), "{kernel}", antialias={antialias})',
        *["image = tf.clip_by_value(image, 0, 255)"] * (form.resampling == "bicubic"),
        *_corner(form, rows, columns),
        *[f"image = image[top : top + {form.size[0]}, left : left + {form.size[1]}]"]
        * _crops(form),
    ]


def _pytorch(form: ImageForm) -> list[str]:
    sizing, (rows, columns) = _size(form, "image.shape[1:]")
    mode = "GRAY" if form.channels == 1 else "RGB"
    kernel, antialias = kernel_of(form.resampling)
    kernel = f"v2.InterpolationMode.{kernel.upper()}"
    return [
        "from torchvision.io import decode_image",
        "from torchvision.transforms import v2",
        f'image = decode_image(path, "{mode}", apply_exif_orientation=True)',
        *sizing,
        f"image = v2.Resize(({rows}, {columns}), {kernel}, antialias={antialias})(image)",
        *_corner(form, rows, columns),
        *[f"image = v2.functional.crop(image, top, left, *{form.size})"] * _crops(form),
    ]


def _resized_by_pillow(form: ImageForm) -> list[str]:
    sizing, (rows, columns) = _size(form, "image.height, image.width")
    height, width = form.size
    call = f"resize(({columns}, {rows}), Image.{form.resampling.upper()})"
    cut = f"image = image.crop((left, top, left + {width}, top + {height}))"
    if form.resampling == "aliased":
        call = f"transform(({columns}, {rows}), Image.EXTENT, (0, 0, *image.size), Image.BILINEAR)"
    return [
        *sizing,
        f"image = image.{call}",
        *_corner(form, rows, columns),
        *([cut] * _crops(form) if not form.has_border else _border(form, rows, columns)),
    ]


def _border(form: ImageForm, rows: object, columns: object) -> list[str]:
    height, width = form.size
    levels = [round(255 * each) for each in form.border_colour]
    colour = levels[0] if form.channels == 1 else tuple(levels * (3 // len(levels)))
    across = f"-left if {columns} > {width} else ({width} - {columns}) // 2"
    down = f"-top if {rows} > {height} else ({height} - {rows}) // 2"
    return [
        f"image, resized = Image.new(image.mode, ({width}, {height}), {colour}), image",
        f"image.paste(resized, ({across}, {down}))",
    ]


def _crops(form: ImageForm) -> bool:
    return form.resize != "stretch" or form.uncropped_size != form.size


def _size(form: ImageForm, own_size: str) -> tuple[list[str], tuple[object, object]]:
    """Returns the lines that work out `ImageForm.placement`'s size, and the terms for it."""
    rows, columns = form.uncropped_size
    if form.resize == "stretch":
        return [], (rows, columns)
    side = "max" if form.resize == "crop" else "min"
    quotient = ("{} // {}" if form.rounds_size_down else "round({} / {})").format
    lines = [
        f"height, width = {own_size}",
        f"rows, columns = {side}({rows}, {quotient(f'height * {columns}', 'width')}), "
        f"{side}({columns}, {quotient(f'width * {rows}', 'height')})",
    ]
    return lines, ("rows", "columns")


def _corner(form: ImageForm, rows: object, columns: object) -> list[str]:
    height, width = form.size
    half = ("({} - {}) // 2" if form.rounding == "transformers" else "round(({} - {}) / 2)").format
    line = f"top, left = {half(rows, height)}, {half(columns, width)}"
    return [line] * _crops(form)


_LINES: Mapping[str, Callable[[ImageForm], list[str]]] = {
    "pillow": _pillow,
    "pytorch": _pytorch,
    "keras": _keras,
    "tensorflow": _tensorflow,
    "opencv": _opencv,
}
