"""The labelling page, from a real `label --web` or its server, in a real browser."""

import re
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import httpx2
import pytest
from helpers import command, read_jsonl, write_jsonl
from playwright.sync_api import expect

from knowwhen import InputError
from knowwhen.labelling import server as serving
from knowwhen.labelling.job import LabellingJob
from knowwhen.labelling.server import PageServer, serve_page
from knowwhen.labelling.store import VerdictStore, store_path

ROWS = [{"question": f"Question {n}?", "answer": f"Answer {n}"} for n in range(4)]
MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b> &amp; </script>"


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        errors = []
        context.on("weberror", errors.append)
        yield context.new_page()
        assert not errors


@pytest.fixture
def serve(tmp_path, out):
    """Serve rows from this process, and return the server."""
    servers = []

    def start(rows=ROWS, host="127.0.0.1", skip_warning=""):
        session = LabellingJob(write_jsonl(tmp_path / "log.jsonl", rows), out, 0).session
        session.queue.skip_warning = skip_warning
        servers.append(server := PageServer(session, host, 0))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@contextmanager
def label_on_the_web(path, out, port=0):
    line = command("label", path, "-o", out, "--web", "--port", port)
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def settled(page):
    """Wait until the page takes a verdict, and return the answer that it shows."""
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page.locator("#answer p").text_content()


def press(page, key):
    answer = settled(page)
    page.keyboard.press(key)
    return answer


def verdicts(out):
    return [label.correct for label in VerdictStore(store_path(out)).labels().values()]


def test_an_expert_labels_by_keyboard_and_finishes(tmp_path, out, page):
    with label_on_the_web(write_jsonl(tmp_path / "log.jsonl", ROWS), out) as (process, url):
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        settled(page)
        page.get_by_label("Your name").fill("Ana")
        page.keyboard.press("Enter")
        right = press(page, "r")
        press(page, "c")
        assert verdicts(out) == [True]
        page.keyboard.type("wrong unit, surely")  # None of these letters is a verdict.
        page.keyboard.press("Enter")
        wrong = press(page, "r")
        press(page, "u")
        assert press(page, "w") == wrong
        skipped = press(page, "s")
        last = press(page, "y")
        expect(page.get_by_role("heading", name="That was the last one")).to_be_visible()
        expect(page.locator("#progress")).to_have_text("3 of 4 labelled, 2 right, 1 skipped.")
        press(page, "Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
        assert process.wait(60) == 0
        assert "3 of 4 rows have a label" in process.stdout.read()
    assert all(address.startswith(url) for address in requested)
    fields = ("correct", "labeller", "label_note")
    assert {row["answer"]: tuple(map(row.get, fields)) for row in read_jsonl(out)} == {
        right: (True, "Ana", None),
        wrong: (False, "Ana", "wrong unit, surely"),
        skipped: (None, None, None),
        last: (True, "Ana", None),
    }


def test_the_page_says_when_the_program_has_stopped_and_goes_on_when_it_is_back(
    tmp_path, out, page
):
    path = write_jsonl(tmp_path / "log.jsonl", ROWS)
    with label_on_the_web(path, out) as (_, url):
        page.goto(url)
        first = press(page, "w")
        second = settled(page)
    page.get_by_label("A note").fill("Typed meanwhile")
    expect(page.get_by_role("alert")).to_contain_text("has stopped", timeout=30_000)
    page.get_by_role("button", name="Right").click()
    with label_on_the_web(path, out, httpx2.URL(url).port) as (process, _):
        expect(page.get_by_role("alert")).to_be_hidden(timeout=30_000)
        assert press(page, "r") == second
        settled(page)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    rows = {row["answer"]: row for row in read_jsonl(out) if "correct" in row}
    assert {answer: row["correct"] for answer, row in rows.items()} == {first: False, second: True}
    assert rows[second]["label_note"] == "Typed meanwhile"


def test_a_double_click_a_held_key_a_reload_and_a_second_tab_label_no_unseen_answer(
    serve, out, page
):
    url, other = serve().url, page.context.new_page()
    for tab in (page, other):
        tab.goto(url)
        first = settled(tab)
    page.get_by_role("button", name="Right").hover()
    for clicks in (1, 2):  # A slow double click, whose second half meets the next answer.
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        second = settled(page)
    page.reload()
    assert settled(page) == second != first
    assert press(other, "w") == first
    expect(other.get_by_role("alert")).to_contain_text("not counted")
    assert settled(other) == second
    assert verdicts(out) == [True]
    for _ in range(2):
        page.keyboard.down("w")
        settled(page)
    assert verdicts(out) == [True, False]


def test_all_of_a_row_is_shown_as_text_on_a_phone_and_nothing_that_would_sway(serve, page):
    chat = [{"role": role, "content": f"{role} {MARKUP}"} for role in ("system", "user", MARKUP)]
    row = {name: f"{name} {MARKUP}" for name in ("question", "reasoning")}
    row |= {"answer": MARKUP + "x" * 300, "context": [*chat, {"content": f"passage {MARKUP}"}]}
    row |= {"choices": [MARKUP], "references": [MARKUP], "confidence": 0.123, "judge_correct": True}
    server = serve([row], skip_warning="A skipped answer counts as wrong.")
    page.set_viewport_size({"width": 340, "height": 640})
    page.goto(server.url)
    assert settled(page) == row["answer"]
    assert page.locator("main").text_content().count(MARKUP) == 11
    expect(page.locator("#conversation li")).to_have_count(3)
    expect(page.locator("#passages li")).to_have_text([f"passage {MARKUP}"])
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    for selector in ("#right", "#wrong", "#skip", "#undo", "#skip-warning"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    assert not re.search(r"0\.123|confidence|judge", httpx2.get(f"{server.url}state").text)


def test_a_verdict_that_cannot_be_saved_leaves_its_answer_on_the_page(serve, out, page):
    page.goto(serve().url)
    store_path(out).symlink_to(out.parent / "unplugged" / "disk")
    first = press(page, "r")
    expect(page.get_by_role("alert")).to_contain_text("could not be saved")
    store_path(out).unlink()
    assert press(page, "w") == first
    assert settled(page) != first
    assert verdicts(out) == [False]


def test_finishing_early_asks_first(serve, page):
    page.goto((server := serve()).url)
    for reply in ("dismiss", "accept"):
        settled(page)
        assert not server.finished.is_set()
        page.once("dialog", lambda dialog, reply=reply: getattr(dialog, reply)())
        page.get_by_role("button", name="Finish").click()
    expect(page.get_by_role("heading", name="Thank you")).to_be_visible()
    assert server.finished.is_set()


def test_other_sites_and_bad_requests_read_and_change_nothing(serve, out):
    with httpx2.Client(base_url=serve().url) as http:
        good = {"turn": http.get("/state").json()["turn"], "correct": True}
        assert http.get("/state", headers={"host": "other.test"}).status_code == 403
        for status, body, headers in [
            (403, good, {"origin": "http://other.test"}),
            (403, good, {"origin": "null"}),
            (403, good, {"host": "other.test", "origin": "http://other.test"}),
            (415, good, {"content-type": "text/plain"}),
            (400, good | {"correct": "yes"}, {}),
            (400, good | {"note": "x" * 5001}, {}),
            (400, [], {}),
            (409, good | {"turn": "earlier"}, {}),
        ]:
            assert http.post("/mark", json=body, headers=headers).status_code == status
        assert verdicts(out) == []
        assert http.post("/mark", json=good).status_code == 200
    assert verdicts(out) == [True]


def test_beyond_loopback_only_the_link_with_the_key_opens_the_answers(serve, out, page):
    server = serve(host="0.0.0.0")
    address, key = f"http://127.0.0.1:{server.server_address[1]}/", server.url.partition("#")[2]
    for route in ("mark", "undo", "finish"):
        assert httpx2.post(address + route, json={"turn": ""}).status_code == 401
    page.goto(f"{address}#{key[:-1]}")
    expect(page.get_by_role("alert")).to_contain_text("Ask for the whole link")
    assert settled(page) == ""
    page.goto(f"{address}#{key}")
    expect(page.locator("#answer p")).to_contain_text("Answer")
    press(page, "w")
    settled(page)
    assert verdicts(out) == [False]


def test_a_busy_port_is_left_for_a_free_one_unless_it_was_asked_for(tmp_path, out, monkeypatch):
    session = LabellingJob(write_jsonl(tmp_path / "log.jsonl", ROWS), out, 0).session
    ports = []

    def finish_at_once(line):
        if line.startswith("Open "):
            ports.append(httpx2.URL(url := line.split()[1]).port)
            httpx2.post(f"{url}finish", json={"turn": ""})

    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(serving, "USUAL_PORT", port := busy.getsockname()[1])
        serve_page(session, finish_at_once)
        with pytest.raises(InputError, match=f"port {port}: Address already in use"):
            serve_page(session, finish_at_once, port=port)
    assert len(ports) == 1
    assert ports != [port]


def test_a_click_marks_a_sentence_as_wrong(tmp_path, out, page):
    answer = "Hi 😊! It opens at nine.\n- It costs <b>30</b> euros.\n- Dogs may come."
    log = write_jsonl(tmp_path / "log.jsonl", [{"question": "When?", "answer": answer}])
    with label_on_the_web(log, out) as (process, url):
        page.goto(url)
        assert settled(page) == answer
        for number in (0, 1, 0):
            page.locator(".sentence").nth(number).click()
        expect(page.locator("#right")).to_be_disabled()
        press(page, "w")
        press(page, "u")
        settled(page)
        expect(page.get_by_role("checkbox", checked=True)).to_have_text(
            ["It costs <b>30</b> euros."]
        )
        press(page, "w")
        settled(page)
        page.click("#finish-now")
        process.wait(30)
    (row,) = read_jsonl(out)
    assert [answer[start:end] for start, end in row["wrong_spans"]] == ["It costs <b>30</b> euros."]
    assert row["correct"] is False
