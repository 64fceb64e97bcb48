import gc
import shutil
from functools import cache

import pytest
from backbones import save_tiny_bert, save_tiny_masked, save_tiny_writer
from fake_endpoint import FakeEndpoint
from hypothesis import settings
from llama_server import serving
from marked_answers import marked_answers
from playwright.sync_api import sync_playwright

import knowwhen
from knowwhen.demo.main_job import graded_answers
from knowwhen.models.remote import endpoint, pacing

gc.set_threshold(50_000)  # With PyTorch and its like imported, each full collection is slow.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_real_account(monkeypatch, tmp_path):
    monkeypatch.setenv("KNOWWHEN_CACHE", str(tmp_path / "cache"))
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shared_conversions(tmp_path, tmp_path_factory):
    """Share models that are converted to ONNX with the other tests that ask for this."""
    shared = tmp_path_factory.getbasetemp().parent / "onnx"
    shared.mkdir(exist_ok=True)
    (tmp_path / "cache").mkdir(exist_ok=True)
    (tmp_path / "cache" / "onnx").symlink_to(shared)


@pytest.fixture
def fake(monkeypatch):
    """A server that does as a test tells it. Backoff is short, and trials outlast a busy CPU."""
    monkeypatch.setattr(pacing, "LONGEST_TRIAL_SECONDS", 60)
    monkeypatch.setattr(endpoint, "LONGEST_BACKOFF_SECONDS", 0.01)
    with FakeEndpoint() as server:
        yield server


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The address of a real llama.cpp server."""
    with serving(tmp_path_factory.mktemp("llama") / "server.log") as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    installed = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(filter(None, installed), None))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "answers.jsonl"


@pytest.fixture(scope="session")
def answers():
    """Real, graded answers of a small model."""
    return graded_answers()


@pytest.fixture(scope="session")
def train(answers):
    return answers[:1200]


@pytest.fixture(scope="session")
def new(answers):
    return answers[1200:]


@pytest.fixture(scope="session")
def calibrator(train):
    return knowwhen.fit(train, encoder=None, max_risk=0.2)


@pytest.fixture(scope="session")
def saved(calibrator, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "calibrator"
    calibrator.save(folder)
    return folder


@pytest.fixture(scope="session")
def scored(calibrator, new):
    return list(calibrator.score_rows(new))


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return save_tiny_bert(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="module")
def shared_tokenizers():
    """Loading one takes longer than anything that a tiny model does."""
    from transformers import AutoTokenizer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AutoTokenizer, "from_pretrained", cache(AutoTokenizer.from_pretrained))
        yield


@pytest.fixture(scope="session")
def tiny_masked(tmp_path_factory):
    """Gives the folder of a tiny `bert` or `roberta` that fills masks."""
    return cache(lambda kind: str(save_tiny_masked(kind, tmp_path_factory.mktemp(kind))))


@pytest.fixture(scope="session")
def tiny_writer(tmp_path_factory):
    """Gives the folder of a tiny `t5`, `bart`, `gpt2`, `llama` or `mamba`."""
    return cache(lambda kind: save_tiny_writer(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def trimming():
    """A calibrator with parts, which trims the answers of `marked_answers`."""
    return knowwhen.fit(marked_answers(240, seed=0), encoder=None, max_part_risk=0.1)
