"""APRICOT as a method."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from knowwhen.errors import how_to_install, setting
from knowwhen.methods.apricot.inputs import unmet_input
from knowwhen.methods.apricot.settings import FineTuningPlan, can_fine_tune
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Fitted, Method
from knowwhen.stats.splits import Folds

if TYPE_CHECKING:
    from knowwhen.methods.apricot.fine_tune import FineTuningResult


@dataclass(frozen=True, kw_only=True)
class Apricot(Method):
    """A small model, fine-tuned to tell from the text whether an answer is right."""

    plan: FineTuningPlan
    clusters: bool = False  # Whether its targets are the accuracy of clusters, not the labels.

    def why_unavailable(self) -> str | None:
        if not can_fine_tune():
            return f"it needs PyTorch and more. {how_to_install('train')}"
        if self.clusters and self.plan.recipe.cluster_encoder is None:
            remedy = f"Name one with {setting('encoder')}, or use apricot-binary"
            return f"it clusters with an encoder. {remedy}"
        return None

    def why_unsuitable(self, data: Dataset) -> str | None:
        if unmet := unmet_input(self.plan.recipe.inputs, data.records):
            return f"its inputs include {unmet}, which too few rows of {data.name} have"
        return super().why_unsuitable(data)

    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        result = self._fine_tune(data, folds, seed)
        held_out = result.held_out(result.chosen_by)
        inputs = result.summary.recipe.inputs
        texts = tuple(name for name in inputs if name in ("question", "answer"))
        return Fitted(result.scorer, held_out, texts, fine_tuned=result.summary)

    def _fine_tune(self, data: Dataset, folds: Folds, seed: int) -> "FineTuningResult":
        from knowwhen.methods.apricot.fine_tune import fine_tune

        return fine_tune(data, folds.validating, self.plan, seed)
