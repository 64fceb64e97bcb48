"""The pages in a real browser."""

import re
from dataclasses import replace
from functools import partial
from statistics import fmean

import pytest
from fake_endpoint import choice, reply
from helpers import analysed, without
from marked_answers import MIXED, PASSAGES, QUESTION, WRONG, marked_answers
from playwright.sync_api import expect
from task_samples import write_task

import knowwhen
from knowwhen.report.tasks.registry import TASKS

ATTACK = "</script><img src=x onerror=\"document.title='hacked'\">{{7*7}}"


@pytest.fixture
def open_page(browser, tmp_path):
    """Write and open a page. Any console error, or request beyond the page, fails the test."""
    page, path, trouble = browser.new_page(), tmp_path / "report.html", []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("request", lambda request: request.url != path.as_uri() and trouble.append(request.url))

    def open_it(write):
        write(path)
        page.goto(path.as_uri())
        return page

    yield open_it
    page.close()
    assert trouble == []


@pytest.fixture
def open_report(open_page):
    return lambda data, **options: open_page(analysed(data, **options).save)


@pytest.fixture(scope="module")
def report(scored):
    return analysed(scored)


@pytest.fixture
def page(open_page, report):
    return open_page(report.save)


@pytest.fixture(scope="module")
def rivals(scored):
    """Three systems on the same questions, each wrong on more of them."""
    return analysed(
        {
            name: [
                row | {"correct": row["correct"] and number % every > 0}
                for number, row in enumerate(scored[:400])
            ]
            for name, every in (("fair", 4), ("good", 999), ("poor", 2))
        }
    )


def card(scope, title):
    return scope.locator(".feature:visible", has=scope.page.get_by_role("heading", name=title))


def width_on_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    return page.evaluate("document.documentElement.scrollWidth")


def counts_at(rows, threshold):
    above = [row for row in rows if row["confidence"] >= threshold]
    wrong = sum(not row["correct"] for row in above)
    return [f"{len(above):,} of {len(rows):,}", f"{wrong:,} of {len(above):,}"]


def test_it_opens_with_the_worst_slices_and_draws_every_chart(page, report, scored):
    opening = page.locator("main section").first
    expect(opening).to_contain_text("are honest")
    expect(opening.locator("li").first).to_contain_text(report.findings[0].sentence)
    expect(page.locator(".figures")).to_contain_text(f"{knowwhen.evaluate(scored).auroc.value:.3f}")
    expect(page.locator(".reliability .point")).to_have_count(10)
    expect(page.locator(".coverage .point")).to_have_count(1)
    for outcome, label in (("right", True), ("wrong", False)):
        tips = page.locator(f".histogram .{outcome} title").all_text_contents()
        drawn = sum(int(tip.split()[-2].replace(",", "")) for tip in tips)
        assert drawn == sum(row["correct"] is label for row in scored)
    given = [row for row in scored if row["decision"] == "answer" and row["guaranteed"]]
    risk = fmean(not row["correct"] for row in given)
    expect(opening).to_contain_text(f"{risk:.1%} are wrong, where at most 20% was promised")
    expect(page.locator(".figures")).to_contain_text(f"Guaranteed risk {risk:.1%}")


def test_the_threshold_moves_by_keyboard_and_click_and_stays_in_the_address(
    page, scored, calibrator
):
    counts, slider = page.locator("output small"), page.get_by_role("slider")
    expect(counts).to_have_text(counts_at(scored, calibrator.guarantee.threshold))
    marker = page.locator(".coverage .point")
    before = marker.bounding_box()["x"]
    slider.press("End")
    expect(counts).to_have_text(counts_at(scored, max(row["confidence"] for row in scored)))
    assert marker.bounding_box()["x"] < before

    plot = page.locator(".coverage > svg")
    plot.click(position={"x": 0.8 * plot.evaluate("plot => plot.clientWidth"), "y": 50}, force=True)
    page.reload()
    expect(page.locator(".answered")).to_have_text(re.compile(r"^(79\.[6-9]|80\.[0-4])%"))
    page.get_by_role("button", name="Back to").click()
    expect(counts).to_have_text(counts_at(scored, calibrator.guarantee.threshold))


def test_confidences_that_crowd_near_one_can_be_told_apart_and_a_risk_typed(open_report):
    rows = [
        {"question": f"Row {n}?", "confidence": 1 - n * 1e-7, "correct": n < 45 and n != 1}
        for n in range(100)
    ]
    page, labels = open_report(rows), set()
    for rank in range(0, 100, 9):
        page.get_by_role("slider").fill(str(rank))
        expect(page.locator(".answered")).to_have_text(f"{100 - rank}.0%")
        labels.add(page.locator(".threshold").inner_text())
    assert len(labels) == 12
    page.get_by_role("spinbutton").fill("10")
    expect(page.locator("output small")).to_have_text(["48 of 100", "4 of 48"])
    page.get_by_role("spinbutton").fill("-1")
    expect(page.locator(".out-of-reach")).to_contain_text("No threshold gets there")


def test_a_view_survives_a_reload_and_back_closes_it(page):
    page.get_by_role("searchbox").fill("capital")
    page.get_by_role("button", name=re.compile("^Wrong")).click()
    listed = page.locator("#examples li").all_inner_texts()
    page.reload()
    assert page.locator("#examples li").all_inner_texts() == listed != []
    expect(page.locator(".outcomes [aria-pressed=true]")).to_contain_text("Wrong")
    page.go_back()
    expect(page.locator("#examples")).to_be_hidden()
    expect(page.get_by_role("searchbox")).to_have_value("")


@pytest.mark.parametrize(
    "view", ["bucket-99-x", "cell-0-0", "gap-0-0", "finding-length", "__proto__"]
)
def test_a_damaged_address_shows_the_usual_view(open_page, rivals, view):
    page = open_page(rivals.save)
    page.goto(
        f"{page.url}#system=9&first=1&second=01&metric=x&threshold=x&outcome=7&examples={view}"
    )
    expect(page.locator("#examples li").first).to_be_visible()
    expect(page.locator("article:visible .coverage .point")).to_have_count(1)


def test_the_search_marks_words_in_long_texts_and_columns_but_not_the_pages_own(open_report):
    filler = "and so on " * 300
    rows = [{"question": f"Why {n}?", "answer": "So.", "correct": n > 0} for n in range(60)]
    rows[3] |= {"answer": f"{filler}a Café in Zürich {filler}"}
    rows[4] |= {"ticket": "From the cafe downstairs"}
    page = open_report(rows)
    search, panel = page.get_by_role("searchbox"), page.locator("#examples")
    search.fill("why")
    panel.evaluate("panel => panel.scrollTop = 500")
    search.fill("wh")
    assert panel.evaluate("panel => panel.scrollTop") == 0
    search.fill(panel.locator("li > small").first.inner_text().split()[0])
    expect(panel.locator("li")).to_have_count(0)
    search.fill("CAFE")
    expect(panel.locator("mark.match")).to_have_text(["Café", "cafe"])
    assert len(panel.inner_text()) < len(filler)
    for _ in range(2):
        panel.get_by_role("button", name="Show the rest").first.click()
    expect(panel).to_contain_text(rows[3]["answer"])


def test_the_chosen_rows_download_as_a_spreadsheet_whose_text_stays_text(open_report, tmp_path):
    rows = [
        {"question": f'Où est "{n}",\nlà?', "answer": "=1+1", "correct": n >= 40, "team": "@a"}
        for n in range(50)
    ]
    page = open_report(rows)
    page.locator(".browse").click()
    page.get_by_role("button", name=re.compile("^Wrong")).click()
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download").click()
    saved.value.save_as(tmp_path / "rows.csv")
    content = (tmp_path / "rows.csv").read_text(encoding="utf-8")
    assert content.startswith("\ufeff")
    assert content.count('"\'=1+1"') == 40
    found = knowwhen.read(tmp_path / "rows.csv")
    assert [{name: row[name] for name in rows[0]} for row in found] == rows[:40]


def test_on_paper_the_panel_follows_the_report_and_in_the_dark_the_page_is_dark(page):
    def lightness():
        colour = page.locator(".opening").evaluate("card => getComputedStyle(card).backgroundColor")
        return fmean(map(int, re.findall(r"\d+", colour)))

    page.locator(".browse").click()
    page.emulate_media(color_scheme="dark")
    assert lightness() < 60
    page.emulate_media(media="print")
    assert lightness() == 255
    last = page.locator("article").bounding_box()
    assert page.locator("#examples").bounding_box()["y"] >= last["y"] + last["height"]
    assert (
        page.locator(".fill").first.evaluate("e => getComputedStyle(e).printColorAdjust") == "exact"
    )


def test_the_most_confident_mistake_comes_first(page, scored):
    worst = max((row for row in scored if not row["correct"]), key=lambda row: row["confidence"])
    expect(page.locator(".mistakes li").first).to_contain_text(worst["question"])


def test_a_bar_opens_its_examples_and_the_search_looks_among_them(page, scored):
    rows = [row for row in scored if row["kind"] == "capital"]
    wrong = sum(not row["correct"] for row in rows)
    bar = card(page.locator("article"), "kind").get_by_role("button", name=re.compile("^capital"))
    expect(bar).to_contain_text(f"confidence {fmean(row['confidence'] for row in rows):.0%}")
    expect(bar).to_contain_text(f"{1 - wrong / len(rows):.1%}")
    bar.click()
    panel, chips = page.locator("#examples"), page.locator(".outcomes button")
    expect(chips).to_have_text(
        [f"All ({len(rows)})", f"Wrong ({wrong})", f"Right ({len(rows) - wrong})"]
    )
    panel.get_by_role("button", name="Show more").click()
    expect(panel.locator("li")).to_have_count(60)
    assert set(panel.locator("li > small").all_inner_texts()) <= {row["id"] for row in rows}
    chips.last.click()
    expect(panel.locator(".facts.wrong")).to_have_count(0)
    chips.first.click()
    page.get_by_role("searchbox").fill(rows[7]["id"].upper())
    expect(panel.locator("li")).to_have_count(1)
    expect(panel).to_contain_text(rows[7]["question"])


def test_the_keyboard_opens_a_finding_comes_back_and_searches(page, report, scored):
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#examples")).to_be_focused()
    expect(page.locator(".outcomes button").first).to_have_text(f"All ({report.findings[0].n})")
    for _ in range(12):
        page.keyboard.press("Tab")
        expect(page.locator("#examples :focus, #search:focus")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("#examples")).to_be_hidden()
    expect(page.locator(".findings button").first).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("divided by")
    found = sum("divided by" in row["question"] for row in scored)
    expect(page.locator(".outcomes button").first).to_have_text(f"All ({found})")


def test_the_pair_of_systems_switches_and_a_gap_shows_where_they_differ(open_page, rivals):
    page = open_page(rivals.save)
    versus = page.locator(".versus")
    accuracy = {system.name: system.metrics["accuracy"].value for system in rivals.systems}

    def expect_gap(first, second, winner):
        expect(versus.locator(".gap")).to_contain_text(
            f"is {100 * (accuracy[first] - accuracy[second]):+.1f} points"
        )
        expect(versus.locator(".gap")).to_contain_text(f"{winner} is clearly better")
        losing = ".fill.wrong" if winner == first else ".fill.right"
        expect(versus.locator(f"{losing}:not(.pale)")).to_have_count(0)

    expect_gap("good", "fair", winner="good")
    page.get_by_label("First system").select_option("poor")
    expect_gap("poor", "fair", winner="fair")
    page.get_by_label("Second system").select_option("poor")
    expect_gap("fair", "poor", winner="fair")
    card(versus, "Expected answer").locator(".bar").first.click()
    expect(page.locator(".outcomes button").last).to_have_text("poor is better (0)")
    expect(page.locator("#examples li").first.locator(".facts")).to_have_class(
        ["facts right", "facts wrong"]
    )
    expect(page.locator(".whose")).to_have_text("fair against poor")
    page.get_by_label("First system").select_option("good")
    expect(page.locator(".whose")).to_have_text("good against poor")
    expect(page.locator(".opening")).to_contain_text("poor: Do not take these confidences")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="shared errors").click()
    expect(page.locator(".outcomes button")).to_have_text(
        [f"All ({rivals.datasets[0].shared_errors})"]
    )
    assert width_on_a_phone(page) == 375


def test_the_leaderboard_sorts_and_leads_to_a_system_with_its_own_controls(open_page, rivals):
    page = open_page(rivals.save)
    board = page.locator(".leaderboard")
    for heading, order in (
        ("System", "fair good poor"),
        ("Brier", "good fair poor"),
        ("Brier", "poor fair good"),
    ):
        board.get_by_role("button", name=heading).click()
        expect(board.locator("tbody th")).to_have_text(order.split())
    page.get_by_role("slider").fill("0")
    board.get_by_role("button", name="poor").click()
    shown = page.locator("article:visible")
    expect(shown.locator(".figures b").first).to_have_text(
        f"{rivals.systems[2].metrics['accuracy'].value:.1%}"
    )
    expect(shown.locator(".coverage .point")).to_have_count(1)
    expect(shown.locator(".answered")).not_to_have_text("100.0%")


def test_the_grid_leads_to_a_dataset_and_one_class_is_explained(open_report, scored):
    rows = [row | {"outcome": "hit" if row["correct"] else "miss"} for row in scored[:60]]
    page = open_report(rows, split_by="outcome")
    expect(page.locator(".grid button")).to_have_text(["100.0%", "0.0%"])
    expect(page.locator(".statistics")).to_contain_text("question length")
    expect(page.locator("article:visible")).to_contain_text("AUROC is undefined")
    expect(page.locator(".mistakes:visible")).to_have_text("There are none.")
    page.locator(".grid button").last.click()
    expect(page.locator(".mistakes:visible li")).to_have_count(5)
    assert width_on_a_phone(page) == 375


@pytest.mark.parametrize("task", TASKS)
def test_every_tasks_page_works_on_a_phone_and_users_text_stays_text(open_report, task, tmp_path):
    attack = "</script><img/src=x/onerror=alert(1)><!--{{7*7}}"
    outputs, gold = write_task(task, tmp_path, word=attack)
    page = open_report(outputs, gold=gold, task=task, names=[ATTACK, "other"], datasets=ATTACK)
    assert width_on_a_phone(page) == 375
    for opener in (".versus .bar", "article:visible .bar", "article:visible .browse"):
        page.locator(opener).first.click()
        expect(page.locator("#examples li").first).to_contain_text(attack)
        page.get_by_role("button", name="Close").click()
    expect(page.locator(".leaderboard")).to_contain_text(ATTACK)
    assert ATTACK in page.title()
    expect(page.locator("img")).to_have_count(0)


def test_a_column_and_a_finding_stay_text_and_an_options_letter_is_spelled_out(open_report):
    row = {"choices": ["Venus", ATTACK], "references": ["B"]}
    kinds = [(ATTACK, "A")] * 30 + [("__proto__", "B")] * 30
    page = open_report([row | {ATTACK: kind, "answer": said} for kind, said in kinds])
    expect(page.locator(".findings")).to_contain_text(f"Where {ATTACK} is “{ATTACK}”")
    assert page.locator(".mistakes li").first.locator("bdi").all_inner_texts()[1:] == [
        f"B: {ATTACK}",
        "A: Venus",
    ]
    expect(page.locator("img")).to_have_count(0)


def test_the_least_supported_sentence_is_marked_beside_its_passage(open_report, tmp_path):
    padding, sentence = "It rains a lot. " * 200, f"It has {ATTACK} bridges."
    row = {
        "answer": f"{padding}{sentence} {padding}",
        "context": ["Bergen is a town.", f"{padding}It has <b>two</b> bridges. {padding}"],
        "correct": False,
    }
    named = {"sentence": sentence, "support": 0.12, "passage": 2, "evidence": "has <b>two</b>"}
    marks = [
        (named, [sentence, named["evidence"]]),
        (named | {"evidence": "elsewhere", "support": "low"}, [sentence]),
        *((named | {"passage": number}, [sentence]) for number in (0, 3, True, "two")),
        *((named | {"sentence": other}, []) for other in ("absent", " ", 7, None)),
        *((other, []) for other in ([named], "{oops", 3, None)),
    ]
    rows = [
        row | {"question": f"Town {number}?", "least_supported": given}
        for number, (given, _) in enumerate(marks)
    ]
    knowwhen.write(rows, tmp_path / "scored.csv")
    page = open_report(tmp_path / "scored.csv")
    page.locator(".browse").click()
    examples = page.locator("#examples li").all()
    assert [example.locator("mark").all_inner_texts() for example in examples] == [
        m for _, m in marks
    ]
    expect(examples[0]).to_contain_text("least supported, at 12%. Passage 2 comes nearest.")
    assert len(examples[0].inner_text()) < len(padding)
    expect(page.locator("img, #examples b")).to_have_count(0)


def test_a_cell_of_the_confusion_matrix_opens_its_spans_and_the_metric_switches(open_report):
    row = {"tokens": ["Ann", "saw", "Rome"], "true_tags": ["B-PER", "O", "B-LOC"]}
    page = open_report([row | {"predicted_tags": ["B-PER", "O", "B-PER"]}], task="ner")
    figures = card(page.locator("article"), "Label").locator(".figure b")
    expect(figures).to_have_text(["0.0%", "66.7%"])
    page.get_by_label("Metric").select_option("Precision")
    expect(figures).to_have_text(["–", "50.0%"])
    page.locator(".confusion button").first.click()
    expect(page.locator("#examples h2")).to_have_text("Gold: LOC. Predicted: PER")
    expect(page.locator("#examples mark")).to_have_text(["Rome"])


def test_a_tile_of_the_map_has_its_topics_colour_and_examples(page, report):
    topics = report.systems[0].buckets["topic"]
    assert len({tuple(tile.bounding_box().values()) for tile in page.locator(".tile").all()}) == 24
    for pick, is_orange in ((min, True), (max, False)):
        number = pick(range(24), key=lambda n: topics[n].metrics["accuracy"].value)
        tile = page.locator(f"[data-topic='{number}']")
        colour = tile.evaluate("e => getComputedStyle(e).backgroundColor")
        red, _, blue = map(float, colour[11:-1].split())
        assert (red > blue) == is_orange
        tile.click()
        expect(page.locator(".outcomes button").first).to_have_text(f"All ({topics[number].n})")
        page.keyboard.press("Escape")
    page.locator(".clusters summary").click()
    drawn = page.locator(".columns").first.locator("small:first-child").all_inner_texts()
    expect(page.locator(".clusters")).to_contain_text(f"There are {sum(map(int, drawn))} clusters")


def test_it_works_inside_a_notebooks_output(open_page, rivals):
    cell = f"<meta charset=utf-8><link rel=icon href=data:,><h1>Notebook</h1>{rivals._repr_html_()}"
    page = open_page(lambda path: path.write_text(cell, encoding="utf-8"))
    frame = page.frame_locator("iframe")
    frame.locator("article:visible .bar").first.click()
    expect(frame.locator("#examples li").first).to_be_visible()
    expect(frame.locator(".coverage .point")).to_have_count(1)


def test_a_comparison_has_a_diagram_for_each_method_side_by_side(open_page, train, new):
    comparison = knowwhen.compare(train[:200], new[:200], methods=["constant", "likelihood"])
    page = open_page(partial(knowwhen.write_comparison, replace(comparison, test=ATTACK)))
    first, second = page.locator(".reliability").all()
    expect(first.locator(".point")).to_have_count(1)
    expect(second.locator(".point")).to_have_count(
        len(comparison.methods["likelihood"].reliability)
    )
    assert first.bounding_box()["y"] == second.bounding_box()["y"]
    expect(page.locator("header")).to_contain_text(ATTACK)
    assert width_on_a_phone(page) == 375


def test_it_fits_a_phone(page):
    assert width_on_a_phone(page) == 375
    expect(page.locator(".coverage .point")).to_have_count(1)
    page.locator(".bar").first.click()
    expect(page.locator(".opening")).to_be_hidden()  # Out of the keyboard's reach, too.
    page.keyboard.press("Escape")
    expect(page.locator(".bar").first).to_be_focused()


def test_the_page_on_prompts_shows_the_gain_and_the_facts_that_changed(open_page, fake):
    fake.script = lambda asked: reply(choice("Rome" if "Please" in asked.prompt else ATTACK))
    rows = [{"subject": f"{ATTACK} {n}", "relation": ATTACK, "object": "Rome"} for n in range(8)]
    better = [{"template": f"Please, [X]? {ATTACK}"}]
    found = knowwhen.probe(rows, model=fake.model(), template="[X]?", prompts=better)
    page = open_page(found.write_page)
    expect(page.get_by_role("heading", level=1)).to_contain_text(
        "100.0% of the facts right, against 0.0%"
    )
    expect(page.locator(".prompts code")).to_have_text(["[X]?", better[0]["template"]])
    expect(page.locator("tbody b").first).to_have_text("+100.0")
    manual, best = (bar.bounding_box() for bar in page.locator(".shares i").all()[:2])
    assert (manual["width"], best["width"], manual["y"] < best["y"]) == (0, 200, True)
    page.get_by_text("8 gained, 0 lost").click()
    expect(page.get_by_role("rowheader", name=f"{ATTACK} 7")).to_be_visible()
    assert "hacked" not in page.title()


def test_a_page_without_labels_shows_the_most_doubtful_answer_as_text(open_report, scored):
    rows = [
        {"question": row["question"], "answer": row["answer"], "confidence": row["confidence"]}
        for row in scored[:200]
    ]
    rows[0] |= {"answer": ATTACK, "confidence": 0.0}
    page = open_report([row | {"calibrated": False} for row in rows])
    expect(page.get_by_text("not yet probabilities").first).to_be_visible()
    expect(page.get_by_text(ATTACK).first).to_be_visible()
    assert page.title() != "hacked"


def test_a_page_on_two_scorings_opens_with_training_rows_and_then_their_difference(
    open_report, scored
):
    new = [row | {"seen_in_training": number < 50} for number, row in enumerate(scored[:400])]
    old = [row | {"confidence": 1 - row["confidence"]} for row in scored[:400]]
    text = open_report({"new": new, "old": old}).inner_text("main")
    assert 0 <= text.index("saw 50 of these 400") < text.index("new is better than old on")


def test_sentences_are_shaded_and_a_click_shows_the_passage(open_report, trimming):
    start = len("😊 ") + MIXED.index(WRONG)
    row = {
        "question": QUESTION,
        "answer": f"😊 {MIXED}",
        "context": [PASSAGES[0], PASSAGES[1] + ATTACK],
    }
    rows = [
        row | {"wrong_spans": [[start, start + 5]]},
        *without(marked_answers(40, seed=1), "correct"),
    ]
    page = open_report(list(trimming.score_rows(rows)))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Accuracy is")
    expect(page.locator(".card.sentences")).to_contain_text("Right kept")
    page.fill("#search", "Velmora")
    sentences = page.locator("#examples .sentence")
    expect(page.locator("#examples .sentence.doubtful.marked")).to_have_text(WRONG)
    doubts = sentences.evaluate_all("all => all.map((s) => +s.style.getPropertyValue('--doubt'))")
    assert doubts[1] > 0.5 > doubts[2]
    sentences.nth(1).click()
    expect(page.locator("#examples .evidence")).to_contain_text("Passage 2: The river Obelo")
    expect(page.locator("#examples .evidence mark")).to_contain_text("costs 7 crowns")
