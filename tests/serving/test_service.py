"""`/v1/score` and what surrounds it, on a real process."""

import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from helpers import confidences, invoke, read_jsonl, run, warned, without, write_jsonl
from playwright.sync_api import expect
from service_process import eventually, service

import knowwhen
from knowwhen import InputError

KEY = "key-of-the-service"
GOOD = {"question": "Who wrote Emma?", "answer": "Jane Austen"}


@pytest.fixture(scope="module")
def served(saved):
    with service(
        saved, "--max-body", 1, "--max-batch", 600, "--max-queue", 600, key=KEY
    ) as running:
        yield running


def test_library_command_service_and_ray_give_the_same_scores(tmp_path, out, train, new):
    documents = [{"text": f"{row['question']} {row['references'][0]}"} for row in new[:300:3]]
    calibrator = knowwhen.fit(train[:150], max_risk=0.5, documents=documents)
    rows = without(new[:300], "correct")
    rows[100:130] = without(rows[100:130], "token_logprobs", "answer_probability")
    rows[285:295] = [row | {"answer": "y" * 5000} for row in rows[285:295]]
    calibrator.save(folder := tmp_path / "calibrator")
    knowwhen.write(rows[:280], tmp_path / "logs" / "a.jsonl")
    knowwhen.write(rows[280:], tmp_path / "logs" / "b.parquet")
    with (tmp_path / "logs" / "a.jsonl").open("a") as stream:
        stream.write("{oops\n")
    flags = [folder, tmp_path / "logs", "--skip-bad-rows", "-o"]
    here, local = run("score", *flags, out), read_jsonl(out)
    on_ray = run("score", *flags, out, "--engine", "ray", "--workers", 2)
    ray = read_jsonl(out)
    assert on_ray.stdout == here.stdout
    assert re.findall("Warning: .*", on_ray.stderr) == re.findall("Warning: .*", here.stderr)
    for said in ("Skipped 1 bad row", "are missing here", "unlike any in training"):
        assert said in on_ray.stderr
    assert without(ray, "confidence") == without(local, "confidence")
    with service(folder) as running, ThreadPoolExecutor(16) as clients:
        one_by_one = [
            result for (result,) in clients.map(running.score, ([row] for row in rows[:100]))
        ]
        results = one_by_one + running.score(rows[100:])
    with warned():
        expected = pytest.approx(confidences(calibrator, rows), abs=1e-4)
    for found in (local, ray, results):
        assert [row["confidence"] for row in found] == expected
    for field in ("decision", "in_documents", "guaranteed", "not_guaranteed_because"):
        assert [row.get(field) for row in results] == [row.get(field) for row in local]


def test_no_label_reaches_a_score(served, new):
    scores = [
        served.score([new[0] | {"correct": label, "references": label}]) for label in (True, {})
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b'{"records": [', 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b"[" * 100_000, 400, "nests over 100"),
        (b'{"records": [{"question": "q", "answer": NaN}]}', 400, "NaN"),
        ([GOOD], 400, "not a JSON object"),
        (GOOD, 422, "'records'"),
        ({"records": [GOOD], "explian": True}, 422, "'explian'"),
        ({"records": [GOOD, "text"]}, 422, "'records[1]'"),
        ({"records": [GOOD, {"question": "q"}]}, 422, "records[1]: there is no 'answer'"),
        ({"records": [{"prompt": "q", "answer": "a"}]}, 422, "records[0]: there is no 'question'"),
        ({"records": [GOOD | {"stated_confidence": 85}]}, 422, "'stated_confidence' is 85"),
        ({"records": [GOOD] * 601}, 413, "over 600 items"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_bad_request_gets_a_4xx_that_names_the_fault(served, body, status, named):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = served.http.post("/v1/score", content=content)
    assert (response.status_code, named in response.json()["error"]["message"]) == (status, True)


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 2000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b" " * 1_100_000,
    ],
    ids=["declared", "chunked"],
)
def test_a_body_past_the_limit_is_refused_before_it_has_been_sent(served, start):
    head = f"POST /v1/score HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {KEY}\r\n".encode()
    with socket.create_connection(("127.0.0.1", served.http.base_url.port), 60) as connection:
        connection.sendall(head + start)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_key_guards_scoring_but_not_health_metrics_or_docs(served):
    for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": b"Bearer \xe9"}):
        refused = httpx2.post(f"{served.url}/v1/score", json={"records": [GOOD]}, headers=headers)
        assert refused.json()["error"]["code"] == "invalid_api_key"
    for route in ("health", "metrics", "docs"):
        assert httpx2.get(f"{served.url}/{route}").status_code == 200
    routes = served.http.get("/openapi.json").json()["paths"]
    assert "records" in json.dumps(routes["/v1/score"]["post"]["requestBody"])
    assert "--upstream" in served.http.post("/v1/chat/completions", json={}).text
    assert served.metric("requests_total", status="401") == 3


def test_overload_is_refused_and_the_service_recovers(served, new):
    body = json.dumps({"records": new[:500]})
    with ThreadPoolExecutor(6) as clients:
        sent = list(clients.map(lambda _: served.http.post("/v1/score", content=body), range(6)))
    assert {response.status_code for response in sent} == {200, 429}
    assert all(response.headers["retry-after"] for response in sent if response.status_code == 429)
    assert len(served.score(new[:500])) == 500
    assert served.metric("queued_rows") == 0


def test_the_page_scores_an_answer_and_leaves_the_gauges_alone(served, browser, calibrator):
    before, page = served.metric("confidence_count"), browser.new_page()
    page.goto(served.url)
    page.get_by_label("Question").fill(question := "<img src=x onerror=alert(1)> Who?")
    page.get_by_label("Answer", exact=True).fill("Austen")
    page.get_by_role("button").click()
    expect(page.locator("#problem")).to_contain_text("The key is missing or wrong")
    page.get_by_label("The service's key").fill(KEY)
    page.get_by_role("button").click()
    with warned():
        shown = f"{100 * calibrator.score(question, 'Austen').confidence:.1f}".removesuffix(".0")
    expect(page.locator("#confidence")).to_have_text(f"{shown}% likely to be right")
    assert served.metric("confidence_count") == before

    held = []
    page.route("**/v1/score", lambda route: held.append(route))
    with page.expect_request("**/v1/score"):
        page.get_by_role("button").click()
    with page.expect_event("requestfailed"):  # Its reply would belong to the earlier text.
        page.get_by_label("Answer", exact=True).fill("Dickens")
    expect(page.locator("#result")).to_be_hidden()
    page.route("**/health", lambda route: route.abort())
    page.get_by_role("button").click()
    expect(page.locator("#problem")).to_contain_text("The service did not answer")


def test_a_refit_is_swapped_in_a_damaged_one_is_not_and_shutdown_drops_nothing(
    tmp_path, calibrator, train, new
):
    calibrator.save(folder := tmp_path / "calibrator")
    refit, rows = knowwhen.fit(train, method="platt"), new[:3]
    with service(folder) as running, ThreadPoolExecutor(4) as clients:

        def until_swapped(_):
            seen = []
            eventually(lambda: seen.append(running.score(rows)) or "decision" not in seen[-1][0])
            return {tuple(result["confidence"] for result in results) for results in seen}

        running.score(rows)
        seen = clients.map(until_swapped, range(4))
        with pytest.warns(knowwhen.KnowwhenWarning, match="earlier one is kept"):
            refit.save(folder)
        assert set().union(*seen) == {
            tuple(confidences(fitted, rows)) for fitted in (calibrator, refit)
        }

        (folder / "calibrator.json").write_text("{")
        eventually(lambda: running.metric("reloads_total", outcome="failed"))
        assert [result["confidence"] for result in running.score(rows)] == list(
            confidences(refit, rows)
        )
        foreign = running.http.post("/v1/score", json={}, headers={"origin": "https://example.org"})
        assert foreign.status_code == 403

        body = json.dumps({"records": rows}).encode()
        head = f"POST /v1/score HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n"
        with socket.create_connection(("127.0.0.1", running.http.base_url.port), 60) as connection:
            connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100" in connection.recv(100)
            running.process.send_signal(signal.SIGTERM)
            eventually(lambda: not is_listening(running))
            connection.sendall(body)
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert running.process.wait(60) == 0


def is_listening(running):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", running.http.base_url.port))


def test_acknowledged_rows_and_labels_survive_a_kill_and_are_a_training_file(tmp_path, saved, new):
    log, rows = tmp_path / "log.jsonl", without(new[:400], "correct", "references", "id")
    flags = ["--log", log, "--audit-share", 0.5, "--log-fields", "question,answer,token_logprobs"]

    def mark(running, name, correct):
        return running.http.post("/v1/feedback", json={"id": name, "correct": correct}).status_code

    with service(saved, *flags) as running:
        results = running.score([rows[0] | {"id": 7}, *rows[1:]])
        assert [mark(running, *given) for given in ((7, True), ("8", True), (7, "yes"))] == [
            200,
            404,
            422,
        ]
    logged = read_jsonl(log)
    assert [row["correct"] for row in logged] == [True] + [None] * 399
    assert [(row["id"], row["audit"]) for row in logged] == [(r["id"], r["audit"]) for r in results]
    assert "kind" not in logged[0]
    assert 150 < sum(row["audit"] for row in logged) < 250
    with service(saved, *flags) as running:
        for result, row in zip(results, new, strict=False):
            assert mark(running, result["id"], row["correct"]) == 200
        due = [
            r["correct"]
            for r, result in zip(new, results, strict=False)
            if result["audit"] and result["decision"] == "answer"
        ]
        assert running.metric("audited_rows", label="wrong") == due.count(False) > 0
    with warned() as messages:
        refit = knowwhen.fit(log, encoder=None, method="platt", max_risk=0.4)
    assert "volunteered" in messages[0]
    assert refit.held_out.calibrator.auroc.value > 0.6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "say"], "--policy does nothing without --upstream"),
        (["--audit-share", "0.1"], "without --log"),
        (["--upstream", "localhost:8080"], "not a web address"),
        (["--upstream", "http://127.0.0.1:1", "--policy", "escalate"], "Give --escalate-to"),
        (["--port", "70000"], "out of range"),
        (["--api-key", " "], "--api-key is empty"),
    ],
)
def test_a_bad_setting_stops_the_start(saved, flags, message):
    with pytest.raises(InputError, match=message):
        raise invoke("serve", saved, *flags).exception


def test_a_port_in_use_or_a_cluster_that_is_down_is_one_clear_error(
    tmp_path, saved, served, out, monkeypatch
):
    taken = invoke("serve", saved, "--port", served.http.base_url.port)
    assert "Give another --port" in str(taken.exception)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = ["--engine", "ray", "--address", f"127.0.0.1:{closed.getsockname()[1]}"]
        down = invoke("score", saved, write_jsonl(tmp_path / "a.jsonl", [GOOD]), "-o", out, *flags)
        monkeypatch.setenv("RAY_ADDRESS", flags[-1])
        named = invoke("score", saved, tmp_path / "a.jsonl", "-o", out, *flags[:2])
    assert "No Ray cluster answers" in str(down.exception)
    assert str(named.exception) == str(down.exception)
