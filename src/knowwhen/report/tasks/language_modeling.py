"""A log-probability for each token."""

import math
from collections import Counter

import numpy as np
from scipy.special import logsumexp

from knowwhen.records.fields import parse_logprobs
from knowwhen.report.tasks.features import numeric
from knowwhen.report.tasks.metrics import Metric, mean_of, with_ones
from knowwhen.report.tasks.task import Inputs, Measured, Outcome, Passage, Task
from knowwhen.report.tasks.tokens import in_context, parse_tokens, token_features, token_places
from knowwhen.stats.arrays import Floats
from knowwhen.stats.totals import Formula

FORMULAS: dict[Metric, Formula] = {
    Metric("perplexity", "Perplexity", "lower is better", digits=2, better="lower"): (
        lambda totals: np.exp(-mean_of(1)(totals))
    ),
    Metric("log_probability", "Log-probability", "mean over tokens", digits=3): mean_of(1),
}


def _parse_log_probs(value: object) -> tuple[float, ...]:
    items = value.strip("[] ").replace(",", " ").split() if isinstance(value, str) else value
    numbers = parse_logprobs(items)
    if (items and not numbers) or not all(map(math.isfinite, numbers)):
        raise ValueError("which has a gap or an infinity. Give a finite number for every token.")
    return numbers


def _measure(data: Inputs) -> Measured:
    texts = [entry["text"] for entry in data.gold]
    owners, positions = token_places(texts)
    uses = Counter(token for tokens in texts for token in tokens)
    frequencies = (uses[token] for tokens in texts for token in tokens)
    features = [
        *token_features(data, "text", "text"),
        numeric("test_frequency", "token’s frequency in this dataset", frequencies, of_items=True),
    ]
    logprobs = np.array([[n for e in entries for n in e["log_probs"]] for entries in data.outputs])

    def outcome(own: Floats) -> Outcome:
        return Outcome(
            with_ones(own), features, lambda item: [Passage("Output", f"log p = {own[item]:.2f}")]
        )

    return Measured(
        FORMULAS,
        [outcome(own) for own in logprobs],
        shown=lambda item: [in_context(texts[owners[item]], positions[item], positions[item] + 1)],
        parts_of=owners,
        average=with_ones(logsumexp(logprobs, axis=0) - math.log(len(logprobs))),
    )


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
