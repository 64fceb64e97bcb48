"""The file of verdicts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import record, warned
from hypothesis import given
from hypothesis import strategies as st

from knowwhen import InputError
from knowwhen.labelling.store import VerdictStore

FIRST, SECOND = record(answer="first"), record(answer="second")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labelled.jsonl.verdicts"


def test_a_verdict_a_skip_and_nothing_are_told_apart_after_reopening(path):
    store, withdrawn = VerdictStore(path), record(answer="third")
    store.add(FIRST, False, note="Two\nlines \u2028 and 字", labeller="Ana")
    store.add(SECOND, None)
    store.add(withdrawn, True)
    store.withdraw(withdrawn)
    for each in (store, VerdictStore(path)):
        label = each.get(FIRST)
        assert (label.correct, label.is_skip) == (False, False)
        assert (label.note, label.labeller) == ("Two\nlines \u2028 and 字", "Ana")
        assert each.get(SECOND).is_skip
        assert each.get(withdrawn) is None


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([True, False, None, "undo"]))))
def test_no_run_hides_or_withdraws_the_verdict_of_another(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("shared") / "a.verdicts"
    stores, standing = [VerdictStore(path), VerdictStore(path)], []
    for run, step in steps:
        if step != "undo":
            stores[run].add(FIRST, step)
            standing.append((run, step))
            continue
        stores[run].withdraw(FIRST)
        if positions := [n for n, (giver, _) in enumerate(standing) if giver == run]:
            del standing[positions[-1]]
    verdicts = [verdict for _, verdict in standing if verdict is not None]
    for store in (*stores, VerdictStore(path)):
        store.refresh()
        label = store.get(FIRST)
        assert (label is not None) == bool(standing)
        assert (label and label.correct) == (verdicts[0] if verdicts else None)


def test_runs_that_write_at_once_lose_no_verdict(path):
    def work(name):
        store = VerdictStore(path)
        for number in range(40):
            store.add(record(answer=f"{name} {number}"), True, labeller=name)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "abcd"))
    names = [label.labeller for label in VerdictStore(path).labels().values()]
    assert sorted(names) == sorted("abcd" * 40)


def test_a_line_cut_short_costs_only_its_own_verdict(path):
    store = VerdictStore(path)
    store.add(FIRST, True)
    store.add(SECOND, True)
    path.write_bytes(path.read_bytes()[:-9])
    with warned() as messages:
        store = VerdictStore(path)
        store.add(SECOND, False)
        reopened = VerdictStore(path)
    assert "line 3 is damaged" in messages[0]
    assert [reopened.get(each).correct for each in (FIRST, SECOND)] == [True, False]


def test_a_newer_format_is_refused(path):
    path.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="newer knowwhen"):
        VerdictStore(path)
