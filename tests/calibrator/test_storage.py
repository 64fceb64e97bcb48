import errno
import json
import shutil

import pytest
from helpers import confidences

import knowwhen
from knowwhen.storage import folders as storage


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


@pytest.fixture(scope="module")
def other(train):
    return knowwhen.fit(train[:60], encoder=None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_manifest(folder, change):
    manifest = json.loads((folder / "calibrator.json").read_text())
    change(manifest)
    (folder / "calibrator.json").write_text(json.dumps(manifest))


def test_a_loaded_calibrator_is_the_same(folder, calibrator, new, scored):
    loaded = knowwhen.load(folder)
    assert list(loaded.score_rows(new)) == scored
    assert loaded.summary() == calibrator.summary()


def test_the_folder_holds_no_pickle_and_no_training_text(folder):
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors", ".txt"}
    everything = b"".join(contents(folder).values()).lower()
    assert not any(word in everything for word in (b"continent", b"atomic", b"europe"))


@pytest.mark.parametrize("pattern", ["calibrator.json", "stack*", "linear*", "trees*"])
@pytest.mark.parametrize("harm", ["cut", "remove"])
def test_a_damaged_file_is_named(folder, pattern, harm):
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:200]) if harm == "cut" else path.unlink()
    with pytest.raises(knowwhen.InputError, match=path.name):
        knowwhen.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=4, held_out=None), "format 4, which is newer.*Upgrade"),
        (lambda m: m.pop("format_version"), "damaged .*no format version"),
        (lambda m: m.update(method="future"), "method 'future'.*Upgrade"),
        (lambda m: m["guarantee"].update(threshold=7), "damaged .*guarantee.threshold"),
        (lambda m: m["files"].pop("trees.txt"), "damaged .*do not belong together"),
        (lambda m: m["files"]["trees.txt"].update(name="../trees.txt"), "damaged .*name"),
    ],
)
def test_a_changed_manifest_is_explained(folder, change, message):
    edit_manifest(folder, change)
    with pytest.raises(knowwhen.InputError, match=message):
        knowwhen.load(folder)


def test_saving_replaces_the_calibrator_and_keeps_other_files(folder, other, new):
    (folder / "notes.txt").write_text("mine")
    with pytest.warns(knowwhen.KnowwhenWarning, match="earlier one is kept"):
        other.save(folder)
    shutil.rmtree(folder / "previous")
    assert len(contents(folder)) == 7
    assert (folder / "notes.txt").read_text() == "mine"
    assert (confidences(knowwhen.load(folder), new[:20]) == confidences(other, new[:20])).all()


def test_a_full_disk_leaves_what_was_there(folder, other, monkeypatch, tmp_path):
    def write_until_full(path, content):
        if path.name == "calibrator.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        write_whole(path, content)

    write_whole, before = storage.write_whole, contents(folder)
    monkeypatch.setattr(storage, "write_whole", write_until_full)
    for target in (folder, tmp_path / "fresh"):
        with pytest.raises(OSError, match="No space"):
            other.save(target)
    assert contents(folder) == before
    assert not (tmp_path / "fresh").exists()
