import errno
import json
import os

import pytest

from knowwhen import InputError
from knowwhen.storage.journal import Journal


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "new" / "journal")


def test_reading_a_missing_journal_makes_no_file(journal):
    assert journal.read(json.loads).entries == []
    assert not journal.path.parent.exists()


@pytest.mark.parametrize("line", [b'{"n": %d}\n', b'\n{"n": %d}'])
def test_the_bytes_on_disk_are_those_that_were_appended(journal, line):
    for number in range(3):
        journal.append(line % number)

    assert journal.path.read_bytes() == line % 0 + line % 1 + line % 2
    assert journal.read(json.loads).entries == [{"n": 0}, {"n": 1}, {"n": 2}]


@pytest.mark.parametrize("mended", [False, True])
def test_a_crash_at_any_byte_loses_only_the_line_that_it_cut(journal, mended):
    lines = [b'{"n": 0}\n', '{"n": "é"}\n'.encode()]
    whole = b"".join(lines)
    journal.append(whole)
    for size in range(len(whole) + 1):
        journal.path.write_bytes(whole[:size])
        kept = [json.loads(line) for line in lines if line.rstrip() in whole[:size]]
        is_torn = size > 0 and not whole[:size].rstrip().endswith(b"}")

        before = journal.read(json.loads)
        if mended:
            assert journal.remove_torn_line() == is_torn
        journal.append(b'{"n": 2}\n')
        after = journal.read(json.loads)

        assert (before.entries, before.damaged_lines) == (kept, [])
        assert before.torn_line == (len(kept) + 1 if is_torn else None)
        assert after.entries == [*kept, {"n": 2}]
        assert len(after.damaged_lines) == (is_torn and not mended)


def test_damaged_lines_are_numbered_as_in_the_file(journal):
    journal.append(b'header\n{"n": 1}\n\n\xff\n[]\n{}\n{"n": 2}\n')

    contents = journal.read(lambda line: json.loads(line)["n"], skip=1)

    assert (contents.entries, contents.damaged_lines) == ([1, 2], [4, 5, 6])


def test_an_error_meant_for_the_user_is_not_taken_for_damage(journal):
    def refuse(line):
        raise InputError("Upgrade.")

    journal.append(b"{}\n")
    with pytest.raises(InputError, match="Upgrade"):
        journal.read(refuse)


def test_a_failed_append_is_taken_back_and_names_the_file(journal, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    journal.append(b"1\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught:
        journal.append(b"2\n")

    assert caught.value.filename == str(journal.path)
    assert journal.path.read_bytes() == b"1\n"


def test_a_second_writer_waits_for_the_first_to_unlock(journal, tmp_path):
    lock_file, second = tmp_path / "journal.lock", Journal(journal.path)
    journal.lock(lock_file, "Busy.")
    with pytest.raises(InputError, match="Busy"):
        second.lock(lock_file, "Busy.")

    journal.unlock()
    second.lock(lock_file, "Busy.")
    second.unlock()

    assert list(tmp_path.iterdir()) == []
