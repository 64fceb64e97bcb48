"""Checking answers against the user's own documents."""

import shutil

import numpy as np
import pytest
from fake_endpoint import choice, reply
from helpers import analysed, confidences, invoke, read_jsonl, warned, without, write_jsonl
from marked_answers import marked_answers, name
from playwright.sync_api import expect
from sample_documents import write_help_centre
from service_process import service

import knowwhen
from knowwhen.documents import collection
from knowwhen.methods.stacked import settings

RNG = np.random.default_rng(0)
TOWNS = {name(RNG): (name(RNG), name(RNG)) for _ in range(200)}
DOCUMENTS = [
    {"title": town, "text": f"The mayor of {town} is {mayor}. Its painter was {painter}."}
    for town, (mayor, painter) in list(TOWNS.items())[:150]
]
LOG = [
    {"question": f"Who is the mayor of {town}?", "answer": people[0] if right else name(RNG)}
    | {"correct": right}
    for town, people in TOWNS.items()
    for right in [bool(RNG.random() < 0.6)]
]
TRAIN, NEW = LOG[::2], LOG[1::2]
WARRANTY = "How long does the warranty last?"


@pytest.fixture(scope="module")
def checking():
    return knowwhen.fit(TRAIN, documents=DOCUMENTS, encoder=None)


@pytest.fixture
def fit(tmp_path):
    """Run `fit` on a help centre, and return all that it says."""
    log, folder = write_jsonl(tmp_path / "log.jsonl", TRAIN), write_help_centre(tmp_path / "help")

    def fit_and_tell(*flags):
        result = invoke(
            "fit", log, "-o", tmp_path / "c", "--documents", folder, "--no-labels", *flags
        )
        return " ".join(result.output.split())

    return fit_and_tell


@pytest.mark.parametrize("labels", [True, False])
def test_an_uncovered_question_ranks_between_support_and_contradiction(checking, labels):
    fitted = checking if labels else knowwhen.fit(TRAIN, documents=DOCUMENTS, labels=False)
    rows = list(fitted.score_rows(NEW))
    covered = len(DOCUMENTS) // 2
    expected = ["supported" if row["correct"] else "differs" for row in NEW[:covered]]
    assert [row["in_documents"] for row in rows] == expected + ["not_covered"] * (
        len(NEW) - covered
    )
    differs, silent, supported = (
        np.mean([row["confidence"] for row in rows if row["in_documents"] == finding])
        for finding in ("differs", "not_covered", "supported")
    )
    assert differs + 0.15 < silent < supported - 0.15


def test_the_evidence_names_the_file_and_the_page(fit, tmp_path):
    assert "That folder holds the text of your documents" in fit()
    rows = [{"question": WARRANTY, "answer": f"{n} months", "evidence": "mine"} for n in (36, 12)]
    scored = tmp_path / "scored.jsonl"
    with warned():
        invoke(
            "score",
            tmp_path / "c",
            write_jsonl(tmp_path / "new.jsonl", rows),
            "-o",
            scored,
            "--explain",
        )
    right, wrong = read_jsonl(scored)
    assert right["evidence"][0] == {
        "source": "guide.pdf, page 2",
        "text": "The warranty lasts 36 months.",
    }
    assert (right["in_documents"], wrong["in_documents"]) == ("supported", "differs")
    assert right["given_evidence"] == "mine"


def test_a_wordy_question_is_covered_if_its_names_are():
    documents = [{"text": f"The currency code of {c}."} for c in ("Peru is PEN", "Chad is XAF")]
    rows = [
        {"question": f"Name the letter code of the currency of {land}.", "answer": answer}
        for land, answer in (("Peru", "PEN"), ("Peru", "USD"), ("Togo", "XOF"))
    ]
    with warned():
        fitted = knowwhen.fit(TRAIN, documents=documents, labels=False)
        found = [row["in_documents"] for row in fitted.score_rows(rows)]
    assert found == ["supported", "differs", "not_covered"]


def test_only_changed_documents_are_read_again_and_the_user_is_told(
    fit, tmp_path, monkeypatch, caplog
):
    fit()
    (tmp_path / "help" / "guide.pdf").touch()
    knowwhen.load(tmp_path / "c")  # A new date alone is no change, and gives no warning.
    (tmp_path / "help" / "parking.txt").write_text("The car park has 9 spaces.")
    (tmp_path / "help" / "staff.docx").unlink()
    with pytest.warns(knowwhen.KnowwhenWarning, match="1 changed, 1 removed.*guarantee"):
        knowwhen.load(tmp_path / "c")
    read, reader = [], collection.read_paragraphs
    monkeypatch.setattr(collection, "read_paragraphs", lambda f: read.append(f.name) or reader(f))
    fit()
    assert "A guarantee is tested anew" in caplog.text
    assert read == ["parking.txt"]
    (index,) = (tmp_path / "c").glob("documents-*")
    assert b"Solberg" not in index.read_bytes()


def test_the_index_can_live_elsewhere_and_is_missed_when_gone_or_changed(fit, tmp_path):
    fit("--index", tmp_path / "index")
    assert not any(b"warranty" in file.read_bytes() for file in (tmp_path / "c").iterdir())
    (index,) = (tmp_path / "index").iterdir()
    content = index.read_bytes()
    index.write_bytes(content.replace(b"36 months", b"12 months"))
    with pytest.raises(knowwhen.InputError, match="has changed since it was made"):
        knowwhen.load(tmp_path / "c")
    index.unlink()
    with pytest.raises(
        knowwhen.InputError, match=r"index of the calibrator's documents.*is not in"
    ):
        knowwhen.load(tmp_path / "c")
    (tmp_path / "c" / index.name).write_bytes(content)
    with warned():
        assert (
            knowwhen.load(tmp_path / "c").score(WARRANTY, "36 months").in_documents == "supported"
        )


def test_a_fit_that_fails_leaves_no_text_behind(tmp_path):
    log = write_jsonl(tmp_path / "few.jsonl", TRAIN[:40])
    flags = (
        "--documents",
        write_help_centre(tmp_path / "help"),
        "--quality",
        "fast",
        "--max-risk",
        0.01,
    )
    assert invoke("fit", log, "-o", tmp_path / "c", *flags, "--only-if-certified").exit_code == 1
    assert not (tmp_path / "c").exists()


def test_a_saved_or_certified_calibrator_carries_its_index(checking, tmp_path):
    checking.save(tmp_path / "a")
    truth = {row["question"]: row["correct"] for row in NEW}
    certified = knowwhen.certify(
        knowwhen.load(tmp_path / "a"),
        without(NEW, "correct"),
        max_risk=0.2,
        ask=lambda row: truth[row["question"]],
    )
    certified.save(tmp_path / "b")
    shutil.rmtree(tmp_path / "a")
    assert certified.guarantee.coverage > 0.3
    assert (confidences(knowwhen.load(tmp_path / "b"), NEW) == confidences(certified, NEW)).all()
    with warned():
        checking.save(tmp_path / "b")
    assert knowwhen.load(tmp_path / "b" / "previous").guarantee == certified.guarantee


def test_sentences_are_checked_against_the_documents_beside_a_rows_own_passages():
    rows = marked_answers(110, seed=7)
    documents = [{"title": row["question"][25:-1], "text": row["context"][1]} for row in rows]
    rows = [row | {"context": row["context"][:1]} for row in rows]
    fitted = knowwhen.fit(rows[:70], documents=documents, parts=True, encoder=None)
    scored = list(fitted.score_rows(rows[70:]))
    assert knowwhen.evaluate(scored).parts.auroc.value > 0.9
    sources = {part["evidence"]["source"] for row in scored for part in row["parts"]}
    assert {"passage 1", documents[-1]["title"]} <= sources


def test_the_extractive_model_tells_the_mayor_from_the_painter(monkeypatch, tmp_path):
    monkeypatch.setitem(settings.QUALITIES, "best", (None, None))
    rows = [
        {"question": f"Who is the mayor of {town}?", "answer": people[n % 2]}
        for n, (town, people) in enumerate(list(TOWNS.items())[:32])
    ]
    knowwhen.fit(rows, documents=DOCUMENTS, labels=False, quality="best").save(tmp_path / "c")
    scores = confidences(knowwhen.load(tmp_path / "c"), rows)
    assert scores[::2].min() > scores[1::2].max()


def test_the_service_and_the_proxy_say_what_the_documents_do(checking, fake, tmp_path):
    checking.save(tmp_path)
    row = next(row for row in NEW if not row["correct"])
    fake.script = lambda _: reply(choice(row["answer"]))
    chat = {"model": "m", "messages": [{"role": "user", "content": row["question"]}]}
    with service(tmp_path, "--upstream", fake.url) as running:
        (result,) = running.score([row], explain=True)
        note = running.sdk().chat.completions.create(**chat).knowwhen
    assert result["evidence"][0]["source"] in row["question"]
    assert (note["in_documents"], note["confidence"]) == ("differs", result["confidence"])


def test_the_report_lists_what_the_documents_do_not_cover(checking, browser, tmp_path):
    trams = [{"question": f"Is the <b>tram</b> of {town} free?", "answer": "No"} for town in "XYZ"]
    with warned():
        report = analysed(
            list(checking.score_rows(without([*NEW[:40], *trams], "correct"), explain=True))
        )
    (gap,) = report.systems[0].documents.gaps
    assert (gap.not_covered, gap.asked) == (3, 3)
    report.save(tmp_path / "report.html")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".card.documents")).to_contain_text("Is the <b>tram</b> of X free?")
    expect(page.locator(".mistakes").first).to_contain_text("Its painter was")


def test_settings_that_would_do_nothing_are_refused():
    with pytest.raises(knowwhen.InputError, match="`index` has no effect without `documents`"):
        knowwhen.fit(TRAIN, index="index")
    with pytest.raises(knowwhen.InputError, match="`documents` has no effect on constant"):
        knowwhen.fit(TRAIN, documents=DOCUMENTS, method="constant")
