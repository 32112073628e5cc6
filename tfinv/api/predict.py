"""The work of `tfinv predict`."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

from tfinv.data.given_images import expand, read_all
from tfinv.data.image_set import describe_shape
from tfinv.data.images.spool import Spool
from tfinv.data.table_options import TableOptions
from tfinv.errors import warn
from tfinv.files import PathLike
from tfinv.loading.finding import find
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import file_form
from tfinv.progress import Progress
from tfinv.spelling import spell
from tfinv.tasks.tags import Tags

_UNNAMED = TableOptions()


def predict_files(
    model: PathLike,
    paths: Sequence[Path],
    skip_bad_files: bool,
    input_spec: InputSpec,
    table: TableOptions = _UNNAMED,
) -> Iterator[dict[str, object]]:
    lazy = find(model, input_spec)
    files = expand(paths, table.resolved())
    loaded = lazy.load()
    loaded.require_scores_of_classes("`predict`")
    progress = Progress()
    is_checked = False

    from tfinv.preflight.checking import require_usable
    from tfinv.preflight.sample import Sample

    for names, images in read_all(files, file_form(lazy, loaded), skip_bad_files, progress, table):
        fitted = loaded.fitted_to(images, names[0])
        if isinstance(images, Spool) and loaded.file_form().image_size is None:
            size = describe_shape(fitted.preprocessing.image_size)
            warn(f"The model takes any size, and gets {size}. {spell('image_size')} sets it.")
        sample = Sample.of(fitted, images)
        if not is_checked:
            require_usable(fitted, progress, sample)
            is_checked = True
        task = fitted.task
        reader = task if isinstance(task, Tags) else fitted.classification
        shares = reader.probabilities(sample.scores)
        class_names = fitted.class_names or tuple(map(str, range(shares.shape[1])))
        for name, prediction, row in zip(names, sample.predictions, shares, strict=True):
            found: dict[str, object] = {
                "image": name,
                "class_id": int(prediction),
                "class_name": class_names[prediction],
                "probability": float(row[prediction]),
                "probabilities": row.tolist(),
            }
            if isinstance(task, Tags):
                found["tags"] = list(compress(class_names, row >= task.frame.threshold))
            yield found
