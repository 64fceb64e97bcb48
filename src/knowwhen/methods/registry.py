"""The calibration methods by name: how each is set up from the user's settings, and loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from knowwhen.errors import InputError, look_up, setting
from knowwhen.methods import BY_QUALITY, DEFAULT_QUALITY
from knowwhen.methods.apricot.joint import JointScorer, StackedApricot
from knowwhen.methods.apricot.scorer import ApricotScorer
from knowwhen.methods.apricot.settings import FineTuning, FineTuningPlan, changed_settings, plan_for
from knowwhen.methods.apricot.training import Apricot
from knowwhen.methods.baselines import Baseline, isotonic, platt
from knowwhen.methods.directions import DirectionsScorer
from knowwhen.methods.method import Method, Scorer
from knowwhen.methods.raw_signals import AGREEMENT, LIKELIHOOD, STATED
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.methods.stacked.training import Stacked
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.storage.files import StrPath

STACKING = frozenset(
    {"quality", "entailment", "features", "source_options", "start_from", "documents"}
)
FINE_TUNING = frozenset({"validation", *(option.name for option in fields(FineTuning))})


@dataclass(frozen=True, kw_only=True)
class MethodSettings:
    """The arguments of `fit` and `compare` that concern methods. Each method takes what it uses."""

    quality: str = DEFAULT_QUALITY
    encoder: StrPath | None = BY_QUALITY
    entailment: StrPath | None = None
    features: tuple[str, ...] = ()
    fine_tuning: FineTuning = field(default_factory=FineTuning)
    # The arguments of `fit` that were given for further sources of evidence, by name.
    source_options: Mapping[str, object] = field(default_factory=dict)

    @property
    def model_names(self) -> ModelNames:
        return ModelNames.of(self.quality, self.encoder, self.entailment)

    @property
    def for_stacking(self) -> dict[str, Any]:
        names = ("model_names", "features", "source_options")
        return {name: getattr(self, name) for name in names}

    def plan(self, *, clusters: bool = False) -> FineTuningPlan:
        return plan_for(self.fine_tuning, self.model_names.encoder, clusters=clusters)


@dataclass(frozen=True, slots=True)
class Registration:
    """A method's entry in `METHODS`."""

    set_up: Callable[[str, MethodSettings], Method]
    load: Callable[[Mapping[str, bytes], Encoder | None], Scorer]
    arguments: frozenset[str] = frozenset()  # Those of `fit` that have an effect on it.


def _baseline(method: Baseline) -> dict[str, Registration]:
    return {method.name: Registration(lambda *_: method, method.load)}


def _apricot(name: str, settings: MethodSettings) -> Method:
    clusters = name == "apricot"
    return Apricot(name=name, plan=settings.plan(clusters=clusters), clusters=clusters)


def _stacked(name: str, settings: MethodSettings) -> Method:
    return Stacked(name=name, **settings.for_stacking)


def _stacked_apricot(name: str, settings: MethodSettings) -> Method:
    return StackedApricot(name=name, plan=settings.plan(), **settings.for_stacking)


METHODS = {
    **_baseline(Baseline(name="constant")),
    **_baseline(Baseline(name="likelihood", signal=LIKELIHOOD)),
    **_baseline(Baseline(name="platt", signal=LIKELIHOOD, fit_curve=platt)),
    **_baseline(Baseline(name="isotonic", signal=LIKELIHOOD, fit_curve=isotonic)),
    **_baseline(Baseline(name="verbalized", signal=STATED)),
    **_baseline(Baseline(name="agreement", signal=AGREEMENT)),
    "apricot-binary": Registration(_apricot, ApricotScorer.from_files, FINE_TUNING),
    "apricot": Registration(_apricot, ApricotScorer.from_files, FINE_TUNING - {"class_weights"}),
    "stacked": Registration(_stacked, StackedScorer.from_files, STACKING),
    "stacked-apricot": Registration(
        _stacked_apricot, JointScorer.from_files, STACKING | FINE_TUNING
    ),
}


# The method of `fit(labels=False)`. It is no rival of the others, and `method` does not name it.
WITHOUT_LABELS = "directions"
LOADERS = {name: entry.load for name, entry in METHODS.items()}
LOADERS[WITHOUT_LABELS] = DirectionsScorer.from_files


def entailment_of(scorer: Scorer) -> Entailment | None:
    """Return a scorer's entailment model, so that the scorer of parts need not open it again."""
    if isinstance(scorer, JointScorer):
        scorer = scorer.stack
    if isinstance(scorer, StackedScorer | DirectionsScorer):
        return scorer.extractor.entailment
    return None


def set_up_methods(
    names: Sequence[str], settings: MethodSettings, **others: object
) -> list[Method]:
    """Return the named methods, refusing any setting that would have an effect on none of them.

    `others` are the caller's further arguments that only some methods use, or None if not given.
    """
    settings.model_names  # noqa: B018  An unknown quality is an error whatever the method.
    methods = [look_up("method", name, METHODS).set_up(name, settings) for name in names]
    given = dict.fromkeys(changed_settings(settings.fine_tuning), True) | {
        "quality": settings.quality != DEFAULT_QUALITY,
        "entailment": settings.entailment is not None,
        **{argument: value is not None for argument, value in others.items()},
        "features": bool(settings.features),
        **dict.fromkeys(settings.source_options, True),
    }
    for argument, is_given in given.items():
        listed_as = "source_options" if argument in settings.source_options else argument
        users = [name for name, entry in METHODS.items() if listed_as in entry.arguments]
        if is_given and not set(users) & set(names):
            named = setting(argument, flag="--feature" if argument == "features" else None)
            raise InputError(
                f"{named} has no effect on {', '.join(names)}. Leave it out, or use one of the "
                f"methods {', '.join(users)}."
            )
    return methods
