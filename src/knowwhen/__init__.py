"""Know when to trust a language model's answer.

>>> calibrator = knowwhen.fit("graded.jsonl", max_risk=0.1)
>>> verdict = calibrator.score(question="Who wrote Emma?", answer="Jane Austen")
>>> verdict.confidence, verdict.decision

The names in `__all__` are the public interface. Submodules may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from knowwhen.errors import InputError, KnowwhenWarning
from knowwhen.version import __version__

if TYPE_CHECKING:
    from knowwhen.calibrator.calibrator import Calibrator, load
    from knowwhen.calibrator.verdicts import Verdict
    from knowwhen.chat.policies import Policy
    from knowwhen.chat.wrapping import wrap
    from knowwhen.evaluation.comparison.comparing import compare
    from knowwhen.evaluation.comparison.results import Comparison
    from knowwhen.evaluation.evaluating import Evaluation, evaluate
    from knowwhen.fitting.fit import fit
    from knowwhen.generation.confidence import parse_confidence
    from knowwhen.generation.generation import generate
    from knowwhen.generation.runs import Run
    from knowwhen.grading import grade
    from knowwhen.grading.judge import judge
    from knowwhen.lab.choosing.chooser import Chooser
    from knowwhen.lab.choosing.results import Chosen
    from knowwhen.lab.probing.gradients import autoprompt, tune_prompts
    from knowwhen.lab.probing.mining import mine_prompts
    from knowwhen.lab.probing.paraphrasing import paraphrase_prompts
    from knowwhen.lab.probing.probe import Probed, probe
    from knowwhen.lab.probing.running import fill_blank
    from knowwhen.lab.probing.searching import Found
    from knowwhen.lab.probing.selection import select_prompts
    from knowwhen.lab.translation import Paraphrasing
    from knowwhen.methods.apricot.settings import FineTuning
    from knowwhen.models.specs import Endpoint, LocalModel
    from knowwhen.monitoring.monitor import Drift, monitor
    from knowwhen.records.converting import read, write
    from knowwhen.report.html.comparison import write_comparison
    from knowwhen.report.reporting import Report, analyse

__all__ = [
    "Calibrator",
    "Chooser",
    "Chosen",
    "Comparison",
    "Drift",
    "Endpoint",
    "Evaluation",
    "FineTuning",
    "Found",
    "InputError",
    "KnowwhenWarning",
    "LocalModel",
    "Paraphrasing",
    "Policy",
    "Probed",
    "Report",
    "Run",
    "Verdict",
    "__version__",
    "analyse",
    "autoprompt",
    "compare",
    "evaluate",
    "fill_blank",
    "fit",
    "generate",
    "grade",
    "judge",
    "load",
    "mine_prompts",
    "monitor",
    "paraphrase_prompts",
    "parse_confidence",
    "probe",
    "read",
    "select_prompts",
    "tune_prompts",
    "wrap",
    "write",
    "write_comparison",
]

# Imported on first use, so that `knowwhen --help` is instant.
_HOMES = {
    "Calibrator": "calibrator.calibrator",
    "Chooser": "lab.choosing.chooser",
    "Chosen": "lab.choosing.results",
    "Comparison": "evaluation.comparison.results",
    "Drift": "monitoring.monitor",
    "Endpoint": "models.specs",
    "Evaluation": "evaluation.evaluating",
    "FineTuning": "methods.apricot.settings",
    "Found": "lab.probing.searching",
    "LocalModel": "models.specs",
    "Paraphrasing": "lab.translation",
    "Policy": "chat.policies",
    "Probed": "lab.probing.probe",
    "Report": "report.reporting",
    "Run": "generation.runs",
    "Verdict": "calibrator.verdicts",
    "analyse": "report.reporting",
    "autoprompt": "lab.probing.gradients",
    "compare": "evaluation.comparison.comparing",
    "evaluate": "evaluation.evaluating",
    "fill_blank": "lab.probing.running",
    "fit": "fitting.fit",
    "generate": "generation.generation",
    "grade": "grading",
    "judge": "grading.judge",
    "load": "calibrator.calibrator",
    "mine_prompts": "lab.probing.mining",
    "monitor": "monitoring.monitor",
    "paraphrase_prompts": "lab.probing.paraphrasing",
    "parse_confidence": "generation.confidence",
    "probe": "lab.probing.probe",
    "read": "records.converting",
    "select_prompts": "lab.probing.selection",
    "tune_prompts": "lab.probing.gradients",
    "wrap": "chat.wrapping",
    "write": "records.converting",
    "write_comparison": "report.html.comparison",
}

if not TYPE_CHECKING:  # A type checker should still flag a misspelled name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'knowwhen' has no attribute {name!r}")
        return getattr(import_module(f"knowwhen.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
