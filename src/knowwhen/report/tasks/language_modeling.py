"""Language modelling, in which a system gives a log-probability for each token."""

import math
from collections import Counter
from itertools import chain

import numpy as np
from scipy.special import logsumexp

from knowwhen.records.fields import parse_logprobs
from knowwhen.report.tasks.features import numeric
from knowwhen.report.tasks.metrics import Metric, mean_of, with_ones
from knowwhen.report.tasks.tagging import parse_tokens, token_features, token_items
from knowwhen.report.tasks.task import Excerpt, Measurement, SystemOutcome, Task, TaskData
from knowwhen.stats.arrays import Floats
from knowwhen.stats.totals import Formula

FORMULAS: dict[Metric, Formula] = {
    Metric("perplexity", "Perplexity", "lower is better", digits=2, better="lower"): (
        lambda totals: np.exp(-mean_of(1)(totals))
    ),
    Metric("log_probability", "Log-probability", "mean over tokens", digits=3): mean_of(1),
}


def _parse_log_probs(value: object) -> tuple[float, ...]:
    """Read a list of log-probabilities, or a text with spaces or commas between them."""
    items = value.strip("[] ").replace(",", " ").split() if isinstance(value, str) else value
    numbers = parse_logprobs(items)
    if (items and not numbers) or not all(map(math.isfinite, numbers)):
        raise ValueError("which has a gap or an infinity. Give a finite number for every token.")
    return numbers


def _measure(data: TaskData) -> Measurement:
    texts = data.column("text")
    example_of, show_token = token_items(texts)
    uses = Counter(chain(*texts))
    frequencies = (uses[token] for token in chain(*texts))
    features = [
        *token_features(data, "text", "text"),
        numeric("test_frequency", "token’s frequency in this dataset", frequencies, of_items=True),
    ]
    by_system = np.array(
        [np.concatenate([entry["log_probs"] for entry in entries]) for entries in data.outputs]
    )

    def outcome(logprobs: Floats) -> SystemOutcome:
        def show_output(item: int) -> list[Excerpt]:
            return [Excerpt("Output", f"log p = {logprobs[item]:.2f}")]

        return SystemOutcome(with_ones(logprobs), features, show_output)

    average = with_ones(logsumexp(by_system, axis=0) - math.log(len(by_system)))
    outcomes = list(map(outcome, by_system))
    return Measurement(FORMULAS, outcomes, show_token, parts_of=example_of, average=average)


LANGUAGE_MODELING = Task(
    "Language modelling",
    inputs=("text",),
    labels=(),
    outputs=("log_probs",),
    parsers={"text": parse_tokens, "log_probs": _parse_log_probs},
    measure=_measure,
    example="text",
    item="token",
    per_token=("text", "log_probs"),
)
