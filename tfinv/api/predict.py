"""The work of `tfinv predict`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfinv.data.given_images import expand, read_all
from tfinv.data.image_set import describe_shape
from tfinv.data.spool import Spool
from tfinv.errors import warn
from tfinv.files import PathLike
from tfinv.loading.finding import find
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import file_form
from tfinv.progress import Progress
from tfinv.results.statistics import probabilities
from tfinv.spelling import spell


def predict_files(
    model: PathLike, paths: Sequence[Path], skip_bad_files: bool, input_spec: InputSpec
) -> Iterator[dict[str, object]]:
    lazy, files = find(model, input_spec), expand(paths)
    classifier, progress, is_checked = lazy.load(), Progress(), False

    from tfinv.preflight.checking import require_usable
    from tfinv.preflight.sample import Sample

    for names, images in read_all(files, file_form(lazy, classifier), skip_bad_files, progress):
        fitted = classifier.fitted_to(images, names[0])
        if isinstance(images, Spool) and classifier.file_form().image_size is None:
            size = describe_shape(fitted.preprocessing.image_size)
            warn(f"The model takes any size, and gets {size}. {spell('image_size')} sets it.")
        sample = Sample.of(fitted, images)
        if not is_checked:
            require_usable(fitted, progress, sample)
            is_checked = True
        shares = probabilities(sample.scores, fitted.output)
        class_names = fitted.class_names or tuple(map(str, range(shares.shape[1])))
        for name, row in zip(names, shares, strict=True):
            yield {
                "image": name,
                "class_id": int(row.argmax()),
                "class_name": class_names[row.argmax()],
                "probability": float(row.max()),
                "probabilities": row.tolist(),
            }
