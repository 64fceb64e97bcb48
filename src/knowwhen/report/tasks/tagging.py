"""A tag for each token, scored one by one."""

from collections import Counter
from collections.abc import Iterable

from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.features import numeric, share
from knowwhen.report.tasks.labels import outcome_of_labels
from knowwhen.report.tasks.metrics import ACCURACY, mean_of
from knowwhen.report.tasks.task import Feature, Inputs, Measured, Outcome, Passage, Task
from knowwhen.report.tasks.tokens import in_context, parse_tokens, token_features, token_places

FIELDS = ("tokens", "true_tags", "predicted_tags")


def label_consistency(
    labelled: Iterable[tuple[str, str]], in_training: Iterable[tuple[str, str]]
) -> Feature:
    """The share of a text's occurrences in training that carry the label that it has here."""
    with_label = Counter(in_training)
    uses = Counter(text for text, _ in with_label.elements())
    shares = (share(with_label[pair], uses[pair[0]]) for pair in labelled)
    return numeric("label_consistency", "label’s consistency in training", shares, of_items=True)


def gold_tags(data: Inputs) -> set[str]:
    return {tag for entry in data.whole_gold for tag in entry["true_tags"]}


def _tagged(entries: list[Entry]) -> list[tuple[str, str]]:
    return [pair for e in entries for pair in zip(e["tokens"], e["true_tags"], strict=True)]


def _measure(data: Inputs) -> Measured:
    tagged = _tagged(data.gold)
    truth = [tag for _, tag in tagged]
    known = gold_tags(data)
    owners, positions = token_places([entry["tokens"] for entry in data.gold])
    features = [Feature("label", "gold tag", [*truth], of_items=True, is_quoted=True)]
    features += token_features(data, "tokens", "sentence")
    if data.train is not None:
        features.append(label_consistency(tagged, _tagged(data.train)))

    def outcome(entries: list[Entry]) -> Outcome:
        predicted = [(entry.place, tag) for entry in entries for tag in entry["predicted_tags"]]
        return outcome_of_labels(truth, predicted, known, features)

    def shown(item: int) -> list[Passage]:
        tokens, at = data.gold[owners[item]]["tokens"], positions[item]
        return [in_context(tokens, at, at + 1), Passage("Gold", truth[item])]

    return Measured(
        {ACCURACY: mean_of(1)},
        [outcome(entries) for entries in data.outputs],
        shown,
        parts_of=owners,
    )


POS_TAGGING = Task(
    "Part-of-speech tagging",
    inputs=("tokens",),
    labels=("true_tags",),
    outputs=("predicted_tags",),
    parsers=dict.fromkeys(FIELDS, parse_tokens),
    measure=_measure,
    example="sentence",
    item="token",
    token_lines=True,
    per_token=FIELDS,
)
