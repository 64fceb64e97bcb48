"""A new source of evidence takes one file, `word_list_source.py`, and one line to register it."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from evidence.word_list_source import WordListSource
from helpers import confidences, labels, noise_rows, read_jsonl, record, warned
from sklearn.metrics import roc_auc_score

import knowwhen
from knowwhen.evidence.extraction import Extractor
from knowwhen.evidence.registry import SOURCES, known_directions
from knowwhen.evidence.source import SourceSettings
from knowwhen.evidence.sources.surface import SurfaceSource
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.registry import MethodSettings, set_up_methods
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.record import Record
from knowwhen.stats.splits import Folds

# Their text says nothing of their labels, so only the list can tell right from wrong.
TRAINING, FRESH = noise_rows(80, seed=0), noise_rows(200, seed=1)


@pytest.fixture
def registered():
    SOURCES.append(WordListSource)
    yield
    if WordListSource in SOURCES:
        SOURCES.remove(WordListSource)


@pytest.fixture
def word_list(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("\n".join(row["answer"] for row in TRAINING + FRESH if row["correct"]))
    return path


@pytest.fixture
def fitted(registered, word_list, monkeypatch):
    monkeypatch.setattr(WordListSource, "default_path", word_list)
    return knowwhen.fit(TRAINING, encoder=None)


def test_a_new_source_is_fitted_saved_loaded_and_explained(fitted, word_list, tmp_path):
    fitted.save(tmp_path / "saved")
    (stored,) = (tmp_path / "saved").glob("word_list-words-*.txt")
    assert stored.read_text() == word_list.read_text()
    word_list.unlink()

    loaded = knowwhen.load(tmp_path / "saved")
    assert confidences(loaded, FRESH) == pytest.approx(confidences(fitted, FRESH))
    assert roc_auc_score(labels(FRESH), confidences(loaded, FRESH)) > 0.99
    verdict = loaded.score(FRESH[0]["question"], FRESH[0]["answer"], explain=True)
    assert verdict.drivers[0].evidence == "the word list"
    assert known_directions()["listed", "found"] > 0


def test_a_source_that_is_not_asked_for_has_no_part(registered):
    calibrator = knowwhen.fit(TRAINING, encoder=None)
    assert roc_auc_score(labels(FRESH), confidences(calibrator, FRESH)) < 0.62


def test_a_setting_reaches_its_source_and_no_other_method_takes_it(registered, word_list):
    settings = MethodSettings(encoder=None, source_options={"word_list": word_list})
    (method,) = set_up_methods(["stacked"], settings)
    data = Dataset.of("rows", [Record.from_row(row) for row in TRAINING], np.arange(80))
    folds = Folds(np.arange(80) % 4, np.zeros(80, dtype=bool))
    assert roc_auc_score(data.correct, method.fit(data, folds, 0).held_out) > 0.99
    with pytest.raises(knowwhen.InputError, match="`word_list` has no effect on platt"):
        set_up_methods(["platt"], settings)


def test_a_folder_that_names_an_unknown_source_says_so(fitted, tmp_path):
    fitted.save(tmp_path / "saved")
    SOURCES.remove(WordListSource)
    with pytest.raises(
        knowwhen.InputError, match="evidence 'word_list', which this knowwhen lacks"
    ):
        knowwhen.load(tmp_path / "saved")


@pytest.mark.parametrize("name", ["stacked", "with-models"])
@pytest.mark.usefixtures("shared_conversions")
def test_a_calibrator_of_format_1_scores_the_same_once_saved_again(name, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "calibrator-1"
    old, rows = knowwhen.load(stored / name), read_jsonl(stored / "rows.jsonl")[:5]
    old.save(tmp_path / "again")
    with warned():
        assert list(knowwhen.load(tmp_path / "again").score_rows(rows)) == list(
            old.score_rows(rows)
        )


def test_the_text_is_measured_while_the_encoder_runs(monkeypatch):
    events, embedding, measure = [], Encoder.embedding, SurfaceSource.measure

    @contextmanager
    def watched(self, texts):
        with embedding(self, texts) as wait:
            events.append("started")
            yield lambda: events.append("awaited") or wait()

    monkeypatch.setattr(Encoder, "embedding", watched)
    monkeypatch.setattr(SurfaceSource, "measure", lambda *a: events.append("text") or measure(*a))
    Extractor.fit([record()], SourceSettings(encoder=DEFAULT_ENCODER))
    assert events == ["started", "text", "awaited"]


def test_no_two_sources_share_a_name_or_a_cue_set():
    for names in ([s.name for s in SOURCES], [name for s in SOURCES for name in s.cue_sets]):
        assert len(names) == len(set(names))
