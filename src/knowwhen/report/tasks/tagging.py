"""Part-of-speech tagging, in which each token's tag is scored by itself."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.classification import outcome_of_labels
from knowwhen.report.tasks.features import numeric, share
from knowwhen.report.tasks.metrics import ACCURACY, mean_of
from knowwhen.report.tasks.task import Excerpt, Feature, Measurement, SystemOutcome, Task, TaskData
from knowwhen.report.tasks.tokens import in_context, parse_tokens, token_features, token_places

FIELDS = ("tokens", "true_tags", "predicted_tags")


def label_consistency(
    labelled: Iterable[tuple[str, str]], in_training: Iterable[tuple[str, str]]
) -> Feature:
    """Make the feature that says how often training gives a text the label that it has here."""
    with_label = Counter(in_training)
    uses = Counter(text for text, _ in with_label.elements())
    shares = (share(with_label[pair], uses[pair[0]]) for pair in labelled)
    return numeric("label_consistency", "label’s consistency in training", shares, of_items=True)


def gold_tags(data: TaskData) -> set[str]:
    """Return every tag that the gold file uses."""
    return {tag for entry in data.whole_gold for tag in entry["true_tags"]}


def _tagged(entries: list[Entry]) -> list[tuple[str, str]]:
    """Return every token with its gold tag."""
    sentences = (zip(entry["tokens"], entry["true_tags"], strict=True) for entry in entries)
    return list(chain.from_iterable(sentences))


def _measure(data: TaskData) -> Measurement:
    tagged = _tagged(data.gold)
    truth = [tag for _, tag in tagged]
    known = gold_tags(data)
    example_of, positions = token_places([entry["tokens"] for entry in data.gold])
    features = [Feature("label", "gold tag", [*truth], of_items=True, is_quoted=True)]
    features += token_features(data, "tokens", "sentence")
    if data.train is not None:
        features.append(label_consistency(tagged, _tagged(data.train)))

    def outcome(entries: list[Entry]) -> SystemOutcome:
        predicted = [(entry.place, tag) for entry in entries for tag in entry["predicted_tags"]]
        return outcome_of_labels(truth, predicted, known, features)

    def show_input(item: int) -> list[Excerpt]:
        tokens, position = data.gold[example_of[item]]["tokens"], positions[item]
        return [in_context(tokens, position, position + 1), Excerpt("Gold", truth[item])]

    outcomes = [outcome(entries) for entries in data.outputs]
    return Measurement({ACCURACY: mean_of(1)}, outcomes, show_input, parts_of=example_of)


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
