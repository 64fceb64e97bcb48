"""Groups of flags reach the library as they were typed, and idle flags are refused."""

from pathlib import Path

import pytest
from helpers import invoke

from knowwhen import FineTuning, InputError, LocalModel
from knowwhen.cli.flags.declaring import call_with_flags, given
from knowwhen.cli.flags.fitting import FittingFlags
from knowwhen.cli.flags.model import ModelFlags
from knowwhen.cli.flags.probing import ProbingModelFlags
from knowwhen.lab.probing import DEFAULT_BATCH_SIZE


def test_zero_counts_as_given_and_an_unset_switch_does_not():
    flags = call_with_flags(ModelFlags, {"retries": 0, "param": [], "device": "cpu"})

    assert given(flags, limit=None, cot=True) == {"retries": 0, "device": "cpu", "cot": True}


def test_probing_has_a_batch_size_of_its_own_unless_one_is_given():
    def model(group, **flags):
        return call_with_flags(group, {"local": True, **flags}).model("m")

    assert model(ModelFlags) == LocalModel("m")
    assert model(ProbingModelFlags) == LocalModel("m", batch_size=DEFAULT_BATCH_SIZE)
    assert model(ProbingModelFlags, batch_size=3) == LocalModel("m", batch_size=3)


def test_a_switch_that_is_turned_off_reaches_fine_tuning():
    flags = call_with_flags(FittingFlags, {"class_weights": False, "feature": ["topic"]})

    arguments = flags.arguments(Path("kept"))

    assert arguments["fine_tuning"] == FineTuning(class_weights=False, checkpoints=Path("kept"))
    assert arguments["features"] == ["topic"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("serve c --threshold 0", "--threshold does nothing without --upstream"),
        ("serve c --audit-share 0", "--audit-share does nothing without --log"),
        ("probe --model m --prompt [Y] --only P19", "--only does nothing without FACTS"),
        ("probe --model m --prompt [Y] --source s", "--source does nothing without FACTS"),
        ("probe f.csv --model m --top 3", "--top does nothing without --prompt"),
        ("probe f.csv --model m --prompt [Y]", "Give either"),
        ("choose q -o a.jsonl --model m --languages a,b", "nothing without --paraphrase"),
        ("grade q -o a.jsonl --retries 0", "--retries is for the judge"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    error = invoke(*line.split()).exception

    assert isinstance(error, InputError)
    assert message in str(error)
