"""An earlier audit, which a new one repeats exactly so that the two can be compared."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from tfinv.data.images.image_form import RESIZED_BY, ImageForm
from tfinv.errors import InputError
from tfinv.evaluation.audit_protocol import AuditProtocol
from tfinv.files import PathLike
from tfinv.loading.input_spec import InputSpec
from tfinv.paths import shareable
from tfinv.results import checks, disagreements
from tfinv.results.record import AuditSetup
from tfinv.results.results import Results, protect_baseline
from tfinv.spelling import spell
from tfinv.transforms.table import TRANSFORMS


@dataclass(frozen=True)
class Baseline:
    """An earlier audit.

    Attributes:
        counterparts: Each model of the new audit, with its name in this one.
        protocol: That of the new audit, as it was asked for.
    """

    name: str
    results: Results
    setups: Mapping[str, AuditSetup]
    counterparts: Mapping[str, str]
    protocol: AuditProtocol

    @classmethod
    def open(
        cls, baseline: PathLike | Results, models: Collection[str], protocol: AuditProtocol
    ) -> Self:
        """Pairs models by name, or by order if only numbers tell the baseline's apart."""
        results = baseline if isinstance(baseline, Results) else Results.load(baseline)
        name = "the baseline" if results is baseline else f"the baseline {baseline}"
        if results.record.kind != "audit" or results.record.partial or not results.arrays:
            raise InputError(
                f"There is no whole audit in {name}. Give the folder, with its arrays.npz, that a "
                "finished `tfinv audit` wrote."
            )
        if results.record.out_of_time:
            raise InputError(
                f"{spell('minutes')} cut {name} short, so its images cannot be had again. Make a "
                f"baseline without it: {spell('limit')} makes one quicker."
            )
        setups = results.record.audit
        stems = {re.sub(r" \(\d+\)$", "", each) for each in setups}
        if len(models) == len(setups) and len(stems) == 1:
            return cls(name, results, setups, dict(zip(models, setups, strict=True)), protocol)
        # A model that is named by its path was stored under a shorter name.
        stored = {model: model if model in setups else shareable(model, models) for model in models}
        if strangers := [model for model in models if stored[model] not in setups]:
            raise InputError(
                f"There is no {strangers[0]} in {name}, which has {', '.join(setups)}. Give the "
                "models the same names, or audit one at a time."
            )
        return cls(name, results, setups, stored, protocol)

    def setup_of(self, model: str) -> AuditSetup:
        return self.setups[self.counterparts[model]]

    def compare(self, results: Results) -> None:
        """Adds to an audit its differences from this one, and a check of each figure."""
        now, then = results.verdicts, self.results.verdicts
        pairs: list[checks.Pair] = []
        for name, earlier in self.counterparts.items():
            if failure := checks.incomparable(name, now.get(name), then.get(earlier)):
                results.record.checks.append(failure)
            else:
                pairs += checks.paired(results.of_model(name), self.results.of_model(earlier))
        results.figures += [pair.difference_row(_as_baseline(pair.theirs.model)) for pair in pairs]
        results.record.checks += checks.against_baseline(pairs)
        self._add_disagreements(results)
        protect_baseline(results, self.results)

    def _add_disagreements(self, results: Results) -> None:
        """Adds the untransformed images on which each model and its counterpart differ."""
        earlier = {each.model: each for each in self.results.model_images}
        for images in results.model_images:
            name = self.counterparts[images.model]
            if name not in earlier:
                results.record.choices.append(
                    f"The baseline holds no predictions of {name}, so the images on which the two "
                    "disagree are not known. A new baseline would hold them."
                )
            elif found := disagreements.between(images, earlier[name], _as_baseline(name)):
                results.record.disagreements.append(found)

    def require_same_resizing(self, model: str, given: InputSpec, form: ImageForm) -> None:
        """Refuses a model that an omitted option now resizes in another way."""
        earlier = self.setup_of(model)
        if not given.resize and earlier.resize not in (None, form.resize):
            raise self._other_pixels(model, "resize", earlier.resize, form.resize)
        library = earlier.resized_by
        if library and not given.resized_by and RESIZED_BY[library] != form.resampling:
            now = next(name for name in RESIZED_BY if RESIZED_BY[name] == form.resampling)
            raise self._other_pixels(model, "resized_by", library, now)

    def _other_pixels(self, model: str, option: str, was: object, now: str) -> InputError:
        return InputError(
            f"In {self.name} it was {spell(option, was)}, so {model} would be shown other pixels. "
            f"Pass that again, or {spell(option, now)} if the change is meant."
        )

    def require_same(self, model: str, setup: AuditSetup) -> None:
        """Refuses an audit of other images or transforms."""
        earlier = self.setup_of(model)
        before, now = AuditProtocol.of(earlier.choices), AuditProtocol.of(setup.choices)
        if set(before.transforms) != set(now.transforms):
            raise self._other_functions(before, now)
        # Another limit does no harm if it gives the same images, nor does an unjudged transform.
        free = {"apart", "limit", "transforms", *(TRANSFORMS[n].option.name for n in now.apart)}
        for name, was in before.choices().items():
            if (value := setup.choices[name]) != was and name not in free:
                raise InputError(
                    f"In {self.name} it was {spell(name, was)}, not {spell(name, value)}. Leave "
                    "that out to repeat its choices, or make a new baseline."
                )
        if setup.images != earlier.images:
            raise InputError(
                f"These are not the images of {self.name}, or not its labels, so the two cannot be "
                f"compared. Give the same {spell('data')} and no other {spell('limit')}, or make a "
                "new baseline."
            )

    def _other_functions(self, before: AuditProtocol, now: AuditProtocol) -> InputError:
        was, given = ({each.name for each in side.transforms} for side in (before, now))
        if missing := was - given:
            cause = f"{self.name} has the transform {min(missing)}, and holds no code"
            remedy = f"Give it again with {spell('transforms')}"
        elif added := given - was:
            cause, remedy = f"{self.name} lacks the transform {min(added)}", "Leave that out"
        else:
            edited = min(each.name for each in set(now.transforms) - set(before.transforms))
            cause, remedy = f"{edited} or its file has changed since {self.name}", "Restore it"
        return InputError(f"The two cannot be compared: {cause}. {remedy}, or make a new baseline.")


def _as_baseline(model: str) -> str:
    return f"{model} (baseline)"
