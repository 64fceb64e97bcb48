"""The pages in a real browser."""

import shutil
from dataclasses import replace
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright

import knowwhen

ATTACK = "</script><img src=x onerror=\"document.title='hacked'\">{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    installed = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(filter(None, installed), None))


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
    def open_it(data):
        page = open_page(lambda path: knowwhen.write_report(data, path, encoder=None))
        expect(page.locator(".answered").last).not_to_be_empty()
        return page

    return open_it


def counts_at(rows, threshold):
    above = [row for row in rows if row["confidence"] >= threshold]
    wrong = sum(not row["correct"] for row in above)
    return [f"{len(above):,} of {len(rows):,}", f"{wrong:,} of {len(above):,}"]


def test_it_opens_with_the_verdict_and_draws_every_chart(open_report, scored):
    page = open_report(scored)
    expect(page.locator("main section").first.locator("h1")).to_contain_text("are honest")
    expect(page.locator(".figures")).to_contain_text(f"{knowwhen.evaluate(scored).auroc.value:.3f}")
    expect(page.locator(".reliability .point")).to_have_count(10)
    expect(page.locator(".coverage .point")).to_have_count(1)
    drawn = page.locator(".histogram").evaluate(
        "chart => chart.data.map(bars => [bars.name, bars.y.reduce((a, b) => a + b)])"
    )
    right = sum(row["correct"] for row in scored)
    assert dict(drawn) == {"right": right, "wrong": len(scored) - right}


def test_the_threshold_moves_by_slider_keyboard_and_click(open_report, scored, calibrator):
    page = open_report(scored)
    counts, slider = page.locator("output small"), page.get_by_role("slider")
    expect(counts).to_have_text(counts_at(scored, calibrator.guarantee.threshold))
    marker = page.locator(".coverage .point")
    before = marker.bounding_box()["x"]

    slider.fill("0.9")
    expect(counts).to_have_text(counts_at(scored, 0.9))
    assert marker.bounding_box()["x"] < before
    slider.press("ArrowLeft")
    expect(counts).to_have_text(counts_at(scored, 0.89))
    slider.press("End")
    expect(counts).to_have_text(counts_at(scored, 1))

    plot = page.locator(".coverage .nsewdrag")
    plot.click(position={"x": 0.8 * plot.bounding_box()["width"], "y": 50}, force=True)
    expect(page.locator(".answered")).to_have_text("80%")
    page.get_by_role("button", name="Back to").click()
    expect(counts).to_have_text(counts_at(scored, calibrator.guarantee.threshold))


def test_the_most_confident_mistake_comes_first(open_report, scored):
    worst = max((row for row in scored if not row["correct"]), key=lambda row: row["confidence"])
    page = open_report(scored)
    expect(page.locator(".mistakes tbody tr").first).to_contain_text(worst["question"])
    page.get_by_text("Show 90 more").click()
    expect(page.locator(".mistakes tbody tr:visible")).to_have_count(100)


def test_users_text_stays_text(open_report):
    row = dict.fromkeys(("id", "question", "answer", "references"), ATTACK)
    page = open_report({ATTACK: [row | {"confidence": 0.9, "correct": False}]})
    assert page.locator("body").inner_text().count(ATTACK) == 5
    assert page.title().startswith(ATTACK)
    expect(page.locator("img")).to_have_count(0)


def test_several_files_have_their_own_controls_and_one_class_is_explained(open_report, scored):
    page = open_report({"all": scored, "right": [row for row in scored if row["correct"]]})
    first, second = page.locator("article").all()
    expect(second).to_contain_text("AUROC is undefined")
    expect(second).to_contain_text("No answer in this file is wrong")
    untouched = first.locator("output").inner_text()
    second.get_by_role("slider").fill("0")
    expect(second.locator(".answered")).to_have_text("100%")
    assert first.locator("output").inner_text() == untouched


def test_an_options_letter_is_shown_with_its_text(open_report):
    row = {"question": "q", "choices": ["Venus", "Mars"], "answer": "A", "references": ["B"]}
    cells = open_report([row | {"confidence": 0.9}]).locator(".mistakes td")
    assert cells.all_inner_texts()[2:] == ["A: Venus", "B: Mars"]


def test_the_map_opens_on_the_weakest_topic_and_a_tile_shows_its_examples(open_report, scored):
    page = open_report([row | {"question": f"{row['question']} {ATTACK}"} for row in scored[:700]])
    tiles, shown = page.locator(".tile"), page.locator(".topic:visible")
    accuracies = [int(text.rstrip("%")) for text in tiles.locator("b").all_inner_texts()]
    assert accuracies == sorted(accuracies)
    assert len({tuple(tile.bounding_box().values()) for tile in tiles.all()}) == 24
    expect(shown.locator("h3")).to_have_text(tiles.first.locator("span").first.inner_text())
    colours = [
        t.evaluate("e => getComputedStyle(e).backgroundColor") for t in (tiles.first, tiles.last)
    ]
    (red, _, blue), (other_red, _, other_blue) = (map(float, c[11:-1].split()) for c in colours)
    assert red > blue
    assert other_red < other_blue

    tiles.last.click()
    expect(shown.locator("h3")).to_have_text(tiles.last.locator("span").first.inner_text())
    expect(shown.locator("td.right").first).to_be_visible()
    expect(shown).to_contain_text(ATTACK)
    expect(page.locator("img")).to_have_count(0)
    drawn = page.locator(".sizes").evaluate("chart => chart.data[0].y.reduce((a, b) => a + b)")
    expect(page.locator(".clusters")).to_contain_text(f"There are {drawn} clusters")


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
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_it_fits_a_phone(open_report, scored):
    page = open_report(scored)
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    expect(page.locator(".coverage .point")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
