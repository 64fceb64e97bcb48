"""What holds for the logs of every tool."""

import json
import random

import pytest
from helpers import invoke, warned
from records.importers.made_logs import (
    batch_request,
    batch_result,
    column,
    completion,
    harness_choice,
    harness_sums,
    helm_request,
    helm_run,
    helm_stats,
    inspect_log,
    inspect_parts,
    inspect_sample,
    langfuse_score,
    langfuse_trace,
    observation,
    promptfoo_file,
    promptfoo_result,
    read,
    request,
    save,
    save_all,
    smith_trace,
    turn,
)

from knowwhen import InputError
from knowwhen.records.record import Record

CHAT = [turn("system", "Be brief."), turn("user", [{"type": "text", "text": "Peru?"}])]
CALLS = [observation("1", "SPAN"), observation("2", "GENERATION", CHAT, completion("Lima"), "1")]
HELM = [helm_request("a", ("A", -1.0)), helm_request("b", ("x", -1.0), reference_index=0)]
LOGS = {
    "harness choices": {"log.jsonl": [harness_choice({"rain": -1, "sand": -2}, acc=1.0)]},
    "harness generations": {"log.jsonl": harness_sums()[:2]},
    "inspect": {"log.json": inspect_log([inspect_sample(1, input=CHAT, messages=CHAT)])},
    "inspect archive": {"log.eval": inspect_parts([inspect_sample(1, messages=CHAT)])},
    "helm": helm_run(
        "generation", HELM, [helm_stats(key, exact_match=1, predicted_index=0) for key in "ab"]
    ),
    "batch": {
        "in.jsonl": [batch_request("a", "Peru?")],
        "out.jsonl": [batch_result("a", completion("Lima", logprobs=[-1]))],
    },
    "completions": {"log.jsonl": [{"request": request("Peru?"), "response": completion("a", "b")}]},
    "langfuse": {
        "log.json": langfuse_trace(observations=CALLS, scores=[langfuse_score("right", 1)])
    },
    "langfuse blobs": {
        "observations_v2/1.jsonl": CALLS,
        "scores/1.jsonl": [langfuse_score("right", 1)],
    },
    "langsmith": {"log.jsonl": smith_trace()},
    "promptfoo": {"log.json": promptfoo_file(promptfoo_result())},
    "chats": {"log.jsonl": [{"messages": [*CHAT, turn("assistant", "Lima")]}]},
}
SCORERS = "acc,strict,match,exact_match,right,pass"
STRANGE = (None, True, -1, 10**400, float("nan"), "", "x", "{", [], [[]], [None], {}, {"a": {}})
MUTATIONS = 30


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def save_mutated(folder, files, rng):
    files = json.loads(json.dumps(files))
    name = rng.choice(list(files))
    kind = rng.choices(["drop", "swap", "cut"], [3, 6, 1])[0]
    holder, key = rng.choice(list(slots(files[name])))
    if kind == "drop":
        del holder[key]
    elif kind == "swap":
        holder[key] = rng.choice(STRANGE)
    path = save_all(folder, files) / name
    if kind == "cut":
        path.write_bytes(path.read_bytes()[: rng.randrange(path.stat().st_size)])


@pytest.mark.parametrize("tool", LOGS)
def test_a_mutated_log_gives_records_or_a_clear_error(tmp_path, tool):
    rng, outcomes = random.Random(tool), set()
    for _ in range(MUTATIONS):
        save_mutated(tmp_path, LOGS[tool], rng)
        try:
            with warned():
                rows = read(tmp_path, scorer=SCORERS)
        except InputError as error:
            outcomes.add(str(tmp_path) in str(error) and "error")
        else:
            outcomes.add("records")
            for row in rows:
                Record.from_row(json.loads(json.dumps(row)))

    assert outcomes == {"records", "error"}


@pytest.mark.parametrize("tool", LOGS)
def test_converted_records_convert_to_themselves(tmp_path, tool):
    output = tmp_path / "records.jsonl"
    (tmp_path / "log").mkdir()
    rows = read(save_all(tmp_path / "log", LOGS[tool]), scorer=SCORERS)

    assert all(row["question"] and row["answer"] for row in rows)
    assert read(save(output, rows)) == rows != []


def test_the_command_passes_its_flags_on_and_names_a_bad_row(tmp_path):
    lines, output = harness_sums(), tmp_path / "out.jsonl"
    path = save(tmp_path / "log.jsonl", lines)
    assert invoke("convert", path, "-o", output, "--scorer", "strict").exit_code == 0
    assert column(read(output), "correct") == [False, True]

    del lines[1]["resps"]
    with pytest.raises(InputError, match=r"log\.jsonl, row 2: .*'resps' is missing.*Export it"):
        read(save(path, lines), scorer="strict")
