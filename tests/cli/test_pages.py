"""The pages of `plan --html` and `explain --html`, in headless Chromium."""

import re
import shutil

import numpy as np
import pytest
from onnx_support import cli, cli_json, floats, make_model, node, save
from playwright.sync_api import sync_playwright

BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
MARKUP = "</script><img src=x><b>&amp;<!--"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        pytest.skip("there is no Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a command's page, which must raise no error and ask for nothing."""
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: trouble.append(request))
    page.on("console", lambda message: message.type == "error" and trouble.append(message))

    def open_page(*arguments):
        finished = cli(*arguments, "--html", tmp_path / "page.html")
        assert finished.returncode == 0, finished.stderr
        text = (tmp_path / "page.html").read_text()
        assert not re.search(r"https?://|\bsrc=\"|\bhref=|url\(", text)
        page.set_content(text)  # A browser in a snap could not read the file.
        return page

    yield open_page
    page.close()
    assert trouble == []


@pytest.fixture
def visit_plan(visit, tmp_path):
    def open_plan(rows):
        (tmp_path / "buffers.csv").write_text("id,lower,upper,size,offset\n" + rows)
        return visit("plan", tmp_path / "buffers.csv", "--effort=1")

    return open_plan


def details(page):
    return page.text_content("#details")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def place_of(page, time, offset):
    """In the chart, in pixels."""
    x, y = page.evaluate(f"draw(), [MARGIN.left + xOf({time}), MARGIN.top + yOf({offset})]")
    return {"x": x, "y": y}


def colour_at(page, place):
    read = "({x, y}) => [...byId('picture').getContext('2d').getImageData(x, y, 1, 1).data]"
    return page.evaluate(read, place)


def test_a_plan_shows_its_peak_and_answers_the_pointer(visit_plan):
    page = visit_plan("big,0,2,3000,0\nsmall,1,3,1000,3000\nlast,2,4,2000,0\n")
    assert "4,000 bytes, optimal" in page.text_content("#summary")
    assert page.locator("#rows button").all_text_contents() == ["big", "small"]
    page.hover("#chart", position=place_of(page, 3.5, 1000))
    assert details(page) == "last: 2,000 bytes at offset 0, live from 2 until 4"

    at_peak, other, empty = (
        colour_at(page, place_of(page, *point)) for point in [(1.5, 900), (3.5, 900), (3.5, 3300)]
    )
    assert (at_peak[3], other[3], empty[3]) == (255, 255, 0)
    assert at_peak[0] > at_peak[2] and other[0] < other[2]  # Orange and blue.


def test_a_plan_is_used_by_keyboard(visit_plan):
    page = visit_plan("big,0,2,3000,0\nsmall,1,3,1000,3000\nlast,2,4,2000,0\n")
    press(page, "Tab", *"LAST", "Enter")
    assert details(page).startswith("last: ")
    press(page, "Tab", "Tab", "p")
    assert details(page).startswith("small: ")
    press(page, "+", "ArrowRight")
    assert page.evaluate("view.x") == pytest.approx([1.4, 3.4])
    press(page, "0", "Tab")
    assert page.evaluate("view.x") == [0, 4]
    assert details(page).startswith("big: ")


def test_a_budget_is_drawn_with_its_curve(visit, tmp_path):
    nodes = [node("MatMul", "x up", "wide"), node("MatMul", "wide down")]
    weights = {"up": floats(64, 1024), "down": floats(1024, 64)}
    model = save(make_model(nodes, {"x": floats(2048, 64)}, weights), tmp_path)
    command = ("plan", model, "--profile=discrete", "--memory-budget=500KB")
    plan, page = cli_json(*command), visit(*command)
    assert f"{plan['least_budget_bytes']:,} bytes" in page.text_content("#costs")
    for name in "streamed", "parked":
        bar = page.locator(f"#bars [title^={name} i][title$=' {plan[name + '_bytes']:,} bytes']")
        assert bar.bounding_box()["width"] > 10

    dots = page.locator("#curve circle")
    for dot, budget, time in [
        (dots.last, plan["whole_peak_bytes"], "1.00"),
        (page.locator("#curve circle.own"), 500_000, f"{plan['relative_time']:.2f}"),
        (dots.first, plan["least_budget_bytes"], ""),
    ]:
        dot.focus()
        assert re.match(f"{budget:,} bytes .*: {time}", page.text_content("#point"))
    least, whole = dots.first.bounding_box(), dots.last.bounding_box()
    assert least["x"] < whole["x"] and least["y"] < whole["y"]


def test_the_names_in_a_model_stay_text(visit, tmp_path):
    model = make_model([node("Softmax", "x")], {MARKUP: (np.float32, [64])})
    model.graph.node[0].input[0] = MARKUP
    page = visit("plan", save(model, tmp_path, "<b>.onnx"), "--device", "cpu")
    assert page.title() == "Arena plan of <b>.onnx"
    page.get_by_role("button", name=MARKUP).focus()
    assert MARKUP in details(page)
    assert page.locator("img, b").count() == 0


def test_a_plan_of_fifty_thousand_buffers(visit_plan):
    rows = "".join(f"b{i},{i},{i + 100},{64 + i % 7},\n" for i in range(49_999))
    page = visit_plan(rows + "last,60000,60001,64,\n")
    assert "50,000" in page.text_content("#summary")
    assert page.locator("*").count() < 300
    press(page, "Tab", *"last", "Enter", "Tab", "Tab", "Enter")
    assert details(page).startswith("last: 64 bytes")
    assert page.evaluate("extent(view.x)") == 5


def lit(page, strip=0):
    """The offsets that are lit in memory."""
    slots = page.locator(".strip").nth(strip).locator(".slot:has(.lit)")
    return slots.evaluate_all("slots => slots.map((slot) => slot.lastChild.data)")


def test_a_row_a_column_or_a_cell_lights_its_place_in_memory(visit):
    page = visit("explain", "5x5", "[::-2,1:4]")
    where = np.arange(25).reshape(5, 5)[::-2, 1:4].astype(str)
    assert lit(page) == []
    for name, expected in [
        ("Row [0, :]", where[0]),
        ("Column [:, 2]", where[::-1, 2]),
        ("Cell [1, 2]", where[1, 2:]),
    ]:
        page.get_by_role("button", name=name).click()
        assert lit(page) == list(expected)
    assert details(page) == "Cell [1, 2]: element 13 = 21 + 1 × -10 + 2 × 1, at byte 52"
    assert page.locator(".slot").count() == 25
    assert page.locator(".unused").count() == 25 - where.size


def test_a_place_in_memory_lights_every_cell_that_reads_it(visit):
    page = visit("explain", "3", "broadcast=2x3")
    page.locator(".slot .element").nth(1).hover()
    assert details(page) == "Element 1, at byte 4: Cell [0, 1], Cell [1, 1]"
    assert page.locator("td .lit").count() == 2


def test_steps_and_cells_are_chosen_by_keyboard(visit):
    page = visit("explain", "2x2x3", "mT", "contiguous")
    press(page, "Tab", "Tab", "ArrowLeft")
    assert details(page).startswith("Row [0, 0, :]")
    assert (lit(page), lit(page, 1)) == (["0", "1"], ["0", "3"])
    press(page, "Shift+Tab", "ArrowLeft")
    assert page.text_content("#reason").startswith("A view")
    press(page, "Tab", *["ArrowDown"] * 3, "ArrowRight")
    assert details(page).startswith("Column [1, :, 1]")
    assert lit(page) == ["9", "10", "11"]


def test_offsets_stay_exact_past_two_to_the_fifty_third(visit):
    page = visit("explain", f"3x{2**53 + 1}", "flip")
    page.get_by_role("button", name="Cell [0, 1]", exact=True).click()
    assert lit(page) == [str(3 * (2**53 + 1) - 2)]
    assert details(page).endswith(f"at byte {4 * (3 * (2**53 + 1) - 2)}")


@pytest.mark.parametrize(("steps", "cells"), [(["[0,0]"], 1), (["[:0]"], 0), (["pad=1"], 20)])
def test_scalars_empty_tensors_and_padding_are_drawn(visit, steps, cells):
    assert visit("explain", "2x3", *steps).locator("td .element").count() == cells


def test_both_pages_follow_the_colour_scheme(visit, visit_plan):
    def brightness(page, scheme):
        page.emulate_media(color_scheme=scheme)
        style = "getComputedStyle(document.body)"
        colours = page.evaluate(f"[{style}.backgroundColor, {style}.color]")
        return [int(re.search(r"\d+", colour)[0]) > 128 for colour in colours]

    for open_page in (lambda: visit("explain", "2x2"), lambda: visit_plan("a,0,1,8,\n")):
        page = open_page()
        assert brightness(page, "light") == [True, False]
        assert brightness(page, "dark") == [False, True]
        page.goto("about:blank")
