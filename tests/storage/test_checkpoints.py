import errno

import pytest

from knowwhen import KnowwhenWarning
from knowwhen.storage.checkpoints import Checkpoints


def test_a_full_disk_leaves_no_empty_folder_and_costs_no_earlier_progress(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Checkpoints(tmp_path / "old").write("first", b"kept")
    monkeypatch.setattr("os.fsync", full)
    for name in ("old", "new"):
        with pytest.warns(KnowwhenWarning, match="No space left"):
            Checkpoints(tmp_path / name).write("second", b"lost")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["first", "old"]
