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
    from knowwhen.analysis.comparison.comparing import compare
    from knowwhen.analysis.comparison.results import Comparison
    from knowwhen.analysis.evaluation import Evaluation, evaluate
    from knowwhen.calibrators.apricot.settings import FineTuning
    from knowwhen.calibrators.calibrator import Calibrator, load
    from knowwhen.calibrators.fitting import fit
    from knowwhen.calibrators.verdicts import Verdict
    from knowwhen.candidates.chooser import Chooser
    from knowwhen.candidates.results import Chosen
    from knowwhen.collect.confidence import parse_confidence
    from knowwhen.collect.generation import generate
    from knowwhen.collect.runs import Run
    from knowwhen.grading import grade
    from knowwhen.grading.judge import judge
    from knowwhen.models.specs import Endpoint, LocalModel
    from knowwhen.models.translation import Paraphrasing
    from knowwhen.probing.gradients import autoprompt, tune_prompts
    from knowwhen.probing.mining import mine_prompts
    from knowwhen.probing.paraphrasing import paraphrase_prompts
    from knowwhen.probing.running import fill_blank
    from knowwhen.probing.searching import Found
    from knowwhen.probing.selection import select_prompts
    from knowwhen.records.converting import read, write
    from knowwhen.report.comparison import write_comparison
    from knowwhen.report.probing import Probed, probe
    from knowwhen.report.reporting import Report, analyse
    from knowwhen.serving.monitoring import Drift, monitor
    from knowwhen.serving.policies import Policy
    from knowwhen.serving.wrapping import wrap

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
    "Calibrator": "calibrators.calibrator",
    "Chooser": "candidates.chooser",
    "Chosen": "candidates.results",
    "Comparison": "analysis.comparison.results",
    "Drift": "serving.monitoring",
    "Endpoint": "models.specs",
    "Evaluation": "analysis.evaluation",
    "FineTuning": "calibrators.apricot.settings",
    "Found": "probing.searching",
    "LocalModel": "models.specs",
    "Paraphrasing": "models.translation",
    "Policy": "serving.policies",
    "Probed": "report.probing",
    "Report": "report.reporting",
    "Run": "collect.runs",
    "Verdict": "calibrators.verdicts",
    "analyse": "report.reporting",
    "autoprompt": "probing.gradients",
    "compare": "analysis.comparison.comparing",
    "evaluate": "analysis.evaluation",
    "fill_blank": "probing.running",
    "fit": "calibrators.fitting",
    "generate": "collect.generation",
    "grade": "grading",
    "judge": "grading.judge",
    "load": "calibrators.calibrator",
    "mine_prompts": "probing.mining",
    "monitor": "serving.monitoring",
    "paraphrase_prompts": "probing.paraphrasing",
    "parse_confidence": "collect.confidence",
    "probe": "report.probing",
    "read": "records.converting",
    "select_prompts": "probing.selection",
    "tune_prompts": "probing.gradients",
    "wrap": "serving.wrapping",
    "write": "records.converting",
    "write_comparison": "report.comparison",
}

if not TYPE_CHECKING:  # A type checker should still flag a misspelled name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'knowwhen' has no attribute {name!r}")
        return getattr(import_module(f"knowwhen.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
