import errno
import json
from contextlib import suppress

import pytest
import safetensors.numpy

from knowwhen import KnowwhenWarning
from knowwhen.storage.checkpoints import Checkpoints, kept_beside


def test_a_full_disk_leaves_no_empty_folder_and_costs_no_earlier_progress(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Checkpoints(tmp_path / "old").write("first", b"kept")
    monkeypatch.setattr("os.fsync", full)
    for name in ("old", "new"):
        with pytest.warns(KnowwhenWarning, match="No space left"):
            Checkpoints(tmp_path / name).write("second", b"lost")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["first", "old"]


def test_a_checkpoint_is_parsed_and_a_missing_one_is_none(tmp_path):
    Checkpoints(tmp_path).write("step.json", b"[1]")

    assert Checkpoints(tmp_path).load("step.json", json.loads) == [1]
    assert Checkpoints(tmp_path).load("other.json", json.loads) is None
    assert Checkpoints(None).load("step.json", json.loads) is None


@pytest.mark.parametrize("parse", [json.loads, safetensors.numpy.load])
@pytest.mark.parametrize("content", [b"", b"[1, "])
def test_a_damaged_checkpoint_is_warned_of_and_done_again(tmp_path, parse, content):
    (tmp_path / "step").write_bytes(content)

    with pytest.warns(KnowwhenWarning, match="step in .* is damaged"):
        assert Checkpoints(tmp_path).load("step", parse) is None


def test_checkpoints_stay_after_a_failure_and_go_after_a_success(tmp_path):
    output, name = tmp_path / "out.jsonl", f"step-{'0' * 20}.json"
    with suppress(KeyboardInterrupt), kept_beside(output) as folder:
        Checkpoints(folder).write(name, b"[1]")
        raise KeyboardInterrupt

    with kept_beside(output) as folder:
        assert Checkpoints(folder).load(name, json.loads) == [1]

    assert list(tmp_path.iterdir()) == []
