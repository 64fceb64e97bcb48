"""The folder that HELM writes for a run."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from knowwhen.errors import InputError, warn
from knowwhen.records.formats.detection import first_row, read_file
from knowwhen.records.importers.log import Importer, ToolLog, beside, plain_name
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.importers.replies import answer_of, reply_fields
from knowwhen.records.importers.scores import ScoredRow, labelled
from knowwhen.records.record import Row

STATE, STATS = "scenario_state.json", "per_instance_stats.json"
COMPANIONS = frozenset(
    {STATS, "run_spec.json", "scenario.json", "stats.json", "instances.json"}
    | {"display_predictions.json", "display_requests.json"}
)
# What helm-summarize adds to the folder above the runs.
SUMMARIES = frozenset(
    {"runs.json", "run_specs.json", "runs_to_run_suites.json", "summary.json", "schema.json"}
    | {"groups.json", "groups_metadata.json", "costs.json"}
)
# Counts and costs, and metrics such as exact_match@5 that grade several answers together.
NOT_GRADES = re.compile(
    r"(num|finish_reason|training|inference)_.*|.*@\d+"
    r"|batch_size|prompt_truncated|max_prob|logprob|predicted_index"
)
NOT_THE_TASK = ("model=", "model_deployment=", "method=")

InstanceKey = tuple[str, str, int]  # An instance, how it was perturbed, and the trial.


def recognises(first: Row) -> bool:
    return first.keys() >= {"adapter_spec", "request_states"} or _is_companion(first)


def _is_companion(row: Row) -> bool:
    keys = row.keys()
    is_stats = keys >= {"instance_id", "train_trial_index", "stats"}
    return is_stats or keys >= {"adapter_spec", "scenario_spec"}


def read(log: ToolLog) -> Iterator[Row]:
    """Yield a record for each instance, graded by the statistics beside the file."""
    for run in log.rows():
        if _is_companion(run):
            raise InputError(
                f"{log.name} is part of a HELM run, but holds no answers. Give its folder, or the "
                f"{STATE} in it."
            )
        method = run["adapter_spec"]["method"]
        main = "exact_match" if method.startswith("multiple_choice") else None
        main = "chain_of_thought_correctness" if method.endswith("chain_of_thought") else main
        yield from labelled(log, _answers(log, run), main=main)


def _answers(log: ToolLog, run: Row) -> Iterator[ScoredRow]:
    adapter, stats, task = run["adapter_spec"], _stats(log), _task(log.path)
    seen: set[InstanceKey] = set()
    for state in log.each(run["request_states"], "request"):
        instance, result = state["instance"], state.get("result") or {}
        key = _key(instance["id"], instance, state)
        if key in seen:  # Methods that score each choice apart make a request for each.
            continue
        seen.add(key)
        scores = stats.get(key, {})
        if not result.get("success") or not result.get("completions"):
            log.skip("failed")
        elif adapter["method"] == "language_modeling":
            log.skip("with only the likelihood of a given text, and no answer")
        elif state.get("reference_index") is not None and "predicted_index" not in scores:
            log.skip(f"with no prediction in {STATS}")
        else:
            grades = {name: scores[name] for name in scores if not NOT_GRADES.fullmatch(name)}
            yield _record(adapter, task, state, scores), grades


def _key(instance_id: str, instance: Row, trial: Row) -> InstanceKey:
    perturbation = json.dumps(instance.get("perturbation"), sort_keys=True)
    return instance_id, perturbation, trial.get("train_trial_index", 0)


def _stats(log: ToolLog) -> dict[InstanceKey, Row]:
    """Return the mean of each metric for each instance."""
    path = beside(log.path, STATS)
    if path is None:
        warn(f"{log.name}: there is no {STATS} beside it, which is where HELM keeps the grades.")
        return {}
    stats: dict[InstanceKey, Row] = defaultdict(dict)
    for place, entry in read_file(path):
        log.place = place
        means = stats[_key(entry["instance_id"], entry, entry)]  # Each metric adds an entry.
        for stat in entry["stats"]:
            if "mean" in stat:
                means.setdefault(stat["name"]["name"], stat["mean"])
    return stats


def _task(path: Path) -> str:
    """Return the scenario's name with its settings, less those that name the model or method."""
    spec = beside(path, "run_spec.json")
    scenario, _, settings = (first_row(spec).get("name", "") if spec else "").partition(":")
    kept = ",".join(each for each in settings.split(",") if not each.startswith(NOT_THE_TASK))
    return ":".join(filter(None, [scenario, kept]))


def _record(adapter: Row, task: str, state: Row, scores: Row) -> Row:
    instance = state["instance"]
    given, options = instance["input"], instance.get("references", [])
    texts = [option["output"]["text"] for option in options]
    if state.get("reference_index") is None:
        reply: Row = {"choices": list((state.get("output_mapping") or {}).values())}
        reply |= _completion(state["result"]["completions"])
    else:
        # The model saw no order, and some scenarios keep the right choice in a fixed place.
        reply = {"choices": sorted(texts), "answer": texts[int(scores["predicted_index"])]}
        reply["answer_probability"] = scores.get("max_prob")
    chat = from_messages(given.get("messages"))
    perturbation = (instance.get("perturbation") or {}).get("name")
    trial = state.get("train_trial_index") if adapter.get("num_train_trials", 1) > 1 else None
    parts = [task or None, instance["id"], perturbation, trial]
    return {
        "id": "/".join(str(part) for part in parts if part is not None),
        "question": given.get("text") or chat.get("question") or state["request"].get("prompt"),
        "context": chat.get("context"),
        **reply,
        "references": [each["output"]["text"] for each in options if "correct" in each["tags"]],
        "model": adapter.get("model"),
        "task": task,
        "split": instance.get("split"),
        "perturbation": perturbation,
        "trial": trial,
    }


def _completion(completions: list[Row]) -> Row:
    """Return the fields of the likeliest completion, which is the one that HELM grades."""
    best, *others = sorted(completions, key=lambda each: -each.get("logprob", 0))
    tokens = [{"token": t.get("text"), "logprob": t["logprob"]} for t in best.get("tokens", [])]
    are_known = any(token["logprob"] for token in tokens)  # Zeros stand in for none.
    thinking = (best.get("thinking") or {}).get("text") or ""
    reply = reply_fields(best["text"].strip(), thinking, {"content": tokens} if are_known else None)
    return reply | {"samples": [answer_of(other["text"].strip()) for other in others]}


def companions(paths: list[Path]) -> Iterator[Path]:
    """Yield the files of a run or a suite that hold no answers."""
    runs = {path.parent for path in paths if plain_name(path) == STATE}
    suites = {run.parent for run in runs}
    for path in paths:
        name, folder = plain_name(path), path.parent
        is_summary = name in SUMMARIES and folder in suites
        is_table = any(each.name == "groups" and each.parent in suites for each in path.parents)
        if (name in COMPANIONS and folder in runs) or is_summary or is_table:
            yield path


IMPORTER = Importer("a HELM run", recognises, read, companions)
