"""`evaluate`."""

from numpy.typing import ArrayLike

from tfinv.api.options import EVALUATE, FileOptions, Grouping, TimeLimit
from tfinv.api.records import add_advice, leave_with_runs
from tfinv.api.signatures import measuring, takes
from tfinv.data.dataset import Data, GivenLabels, one_source, with_table_options
from tfinv.data.readers.memory import TfDataset
from tfinv.evaluation import driver
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.thumbnails import add_thumbnails
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.progress import Progress
from tfinv.results.results import Results, finishing


@measuring
@takes(EVALUATE)
def evaluate(
    models: Models,
    images: ArrayLike | TfDataset | None = None,
    labels: GivenLabels | None = None,
    *,
    data: Data | None = None,
    verbose: bool = True,
    **options: object,
) -> Results:
    """Measures how models react to transforms, as `tfinv evaluate` does.

    Only the transforms that are named are measured. With none named, Mouton's are:
    `translate=10, rotate=70, scale=(0.5, 2)`. The options from `input_range` on are those of
    `load`, for each model that tfinv did not train.

    Args:
        models: Anything that `load` takes or returns; a list of them, in which runs that differ
            only in seed are averaged; or a dict from a name to a model or to a list of seeds.
        images: `(count, height, width[, channels])` in 0 to 1 or 0 to 255, or a
            `tf.data.Dataset`.
        labels: One class an image, or its tags, its mask or a dict of its `boxes` and `labels`.
            Without labels, all that needs none is measured.
        data: What `--data` takes, in place of `images` and `labels`. Defaults to the test split
            of the data that the models were trained on.
        verbose: Show progress on stderr.
    """
    clock = TimeLimit.of(options).start_clock()
    protocol = Protocol.of(options)
    skip_bad_files = FileOptions.of(options).skip_bad_files
    group_by = Grouping.of(options).group_by
    progress = Progress(verbose)
    data = with_table_options(one_source(images, labels, data), options)
    groups = find_groups(models, InputSpec.of(options))

    parts = driver.set_up(protocol, groups, data, progress, skip_bad_files, group_by)
    results = driver.measure(parts, progress, clock)
    with finishing(results):
        add_thumbnails(results, [part.evaluation for part in parts])
        add_advice(results, parts, options)
        leave_with_runs(results, groups)
    return results
