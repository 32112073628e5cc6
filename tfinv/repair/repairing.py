"""A whole repair: prepare, audit, search, prove, decide and save."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from tfinv.backend import prefer_onednn
from tfinv.errors import noting_warnings
from tfinv.loading.model import Model
from tfinv.matching.test_set import choose_source
from tfinv.repair import folder
from tfinv.repair.advice import after_repair
from tfinv.repair.decision import Decision, decide
from tfinv.repair.job import RepairJob
from tfinv.results.record import AFTER, RepairRecord
from tfinv.results.results import Results
from tfinv.results.row import overall, select
from tfinv.results.wording import verdict_in_words
from tfinv.transforms.ranges import TRANSFORM_OPTIONS, Ranges

if TYPE_CHECKING:
    from tfinv.repair.proof import Proof, Test
    from tfinv.repair.remedies.context import RepairContext
    from tfinv.repair.search.ranking import Candidate


@dataclass(frozen=True)
class Repair(Model):
    """A repaired model, which `load`, `audit` and `export` take. `tfinv.fix` returns one.

    Attributes:
        model: A Keras model or a PyTorch module, if the original was one. It is called as that is.
        remedies: The names of those that were kept. With none, this is the model as it was.
        results: The audits before and after, and in `about["repair"]` all that was tried.
        splits: The names of the images that were trained on, chosen on and tested on.
        path: Its run folder, if it was saved.
    """

    remedies: tuple[str, ...] = ()
    results: Results = field(default_factory=lambda: Results([]))
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    path: Path | None = None

    @property
    def record(self) -> RepairRecord:
        """What was tried, what was kept, and why it is proved or not."""
        assert self.results.record.repair is not None
        return self.results.record.repair

    @property
    def proved(self) -> bool:
        """Whether the test shows fewer changes, within the limit on the loss of quality."""
        return self.record.proved


def repair(job: RepairJob) -> Repair:
    """Repairs a model. Ctrl-C ends the search, and the best so far is tested.

    Raises:
        OSError: If `job.out` cannot be written. Its attribute `repair` is the result.
    """
    with noting_warnings() as warned, folder.reserved(job), TemporaryDirectory() as files:
        dataset = choose_source(
            {job.model.name: [job.model]}, job.data, job.skip_bad_files, job.group_by
        )
        prefer_onednn()

        # TensorFlow loads only now that the folder and the data are known to be in order.
        from tfinv.loading.drop_in.interface import DropIn
        from tfinv.repair.delivery import Delivered, Delivery
        from tfinv.repair.findings import Findings
        from tfinv.repair.preparing import is_needless, prepare
        from tfinv.repair.proof import Proof
        from tfinv.repair.search.stages import search

        # Prepare: load the model, share out the minutes and split the images.
        prepared = prepare(job, dataset)

        # Audit the original on the test images.
        proof = Proof(prepared.engine, prepared.splits.test, prepared.protocol, job.progress)
        job.progress.say(verdict_in_words(prepared.model.name, proof.before))

        # Search the remedies on the validation images.
        context = prepared.context(proof.before)
        delivery = Delivery(prepared, Path(files))

        def seconds_to_end(cost: float) -> float:
            return prepared.budget.choosing + proof.seconds_for(cost) + delivery.seconds_for(cost)

        ranking = None
        if not is_needless(prepared, proof.before):
            ranking = search(prepared, context, seconds_to_end)
        kept = ranking.kept if ranking else None

        # Prove the best by the same audit.
        test = _tested(kept, proof, context) if kept else None
        model = _with_card(kept.model, test, prepared.protocol) if kept else context.original

        # Write it in the original's format, and check that file.
        delivered = Delivered()
        if ranking and kept and job.out:
            delivered = delivery.of(model, ranking, test)

        # Decide.
        findings = Findings(prepared, context, proof, ranking, test, delivered)
        if test:
            decision = decide(test.evidence, job.limits.max_accuracy_loss)
        else:
            decision = Decision((findings.why_untested(),))
        if delivered.faults:
            decision = Decision((*delivered.faults, *decision.reasons))

        # Save.
        results = findings.results(decision)
        results.record.add_notes(warned)
        results = results if job.pictures else results.without_pictures()
        model = DropIn.of(model, prepared.stopwatch.canvases).joined()
        repaired = _as_repair(model, results, prepared.splits.names())
        place = job.out and folder.report_folder(repaired, job.out)
        results.record.advice = {
            AFTER: after_repair(repaired.record, place, bool(delivered.faults))
        }
        if job.out is None:
            return repaired
        return folder.saved(repaired, job.out, delivery.folder, delivered.error)


def _with_card(model: Model, test: "Test | None", ranges: Ranges) -> Model:
    rows = overall(test.results.figures) if test else []
    found = select(rows, model=AFTER, transform="none", metric="accuracy")
    accuracy = found[0].value if found else None
    options = ranges.model_dump(mode="json", include=set(TRANSFORM_OPTIONS), exclude_defaults=True)
    return replace(model, card=replace(model.card, test_accuracy=accuracy, repaired_for=options))


def _tested(kept: "Candidate", proof: "Proof", context: "RepairContext") -> "Test | None":
    """Returns None if Ctrl-C cuts it short."""
    hint = " Ctrl-C again skips that." if context.clock.is_stopped else ""
    context.progress.say(f"Testing the repaired model.{hint}")
    try:
        return proof.of(replace(kept.model, name=AFTER), context.favoured_by(kept.remedies))
    except KeyboardInterrupt:
        context.clock.stop()
        return None


def _as_repair(model: Model, results: Results, splits: Mapping[str, Sequence[str]]) -> Repair:
    own = {each.name: getattr(model, each.name) for each in fields(model)}
    plain = Repair(**own, results=results, splits=splits)
    name = plain.record.model
    remedies = plain.record.remedies
    return replace(plain, name=f"{name}-repaired" if remedies else name, remedies=remedies)
