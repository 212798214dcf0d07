"""The page of `dunnage plan --html`, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

# Runs in the page, and leaves what it saw in the title.
DRIVER = """<script>{
const seen = { errors: [] };
addEventListener("error", (event) => seen.errors.push(event.message));
const press = (key) => chart.dispatchEvent(new KeyboardEvent("keydown", { key }));
const details = () => byId("details").textContent;
draw();
seen.summary = byId("summary").textContent;
seen.rows = [...byId("rows").children].map((row) => row.firstChild.textContent);
seen.elements = document.querySelectorAll("img, b").length;
press("n");
seen.first = details();
const { left, top } = chart.getBoundingClientRect();
const last = buffers.at(-1);
const point = [xOf(last.upper - 0.5), yOf(last.offset + last.size / 2)];
chart.dispatchEvent(new PointerEvent("pointermove", {
  clientX: left + MARGIN.left + point[0], clientY: top + MARGIN.top + point[1] }));
seen.hovered = details();
const [x, y] = [MARGIN.left + point[0], MARGIN.top + point[1] + 9];
seen.opacity = byId("picture").getContext("2d").getImageData(x, y, 1, 1).data[3];
press("+");
seen.zoom = extent(whole.x) / extent(view.x);
byId("name").value = "LAST";
byId("find").requestSubmit();
seen.found = details();
document.title = JSON.stringify(seen);
}</script>"""


def visit(folder, rows):
    table, page = folder / "buffers.csv", folder / "plan.html"
    table.write_text("id,lower,upper,size,offset\n" + rows)
    subprocess.run(
        [os.environ["DUNNAGE_CLI"], "plan", table, "--html", page, "--effort=1"], check=True
    )
    text = page.read_text()
    assert not re.search(r"https?://|\bsrc=\"|\bhref=", text)
    page.write_text(text.replace("</body>", DRIVER + "</body>"))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    command = [CHROMIUM, *flags, "--window-size=1200,900", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert seen["errors"] == []
    return seen


def test_names_stay_text_and_every_control_answers(tmp_path):
    markup = "</script><img src=x><b>&amp;"
    seen = visit(tmp_path, f"{markup},0,2,3000,0\nsmall,1,3,1000,3000\nlast,2,4,2000,0\n")
    assert "4,000 bytes, optimal" in seen["summary"]
    assert seen["rows"] == [markup, "small"]
    assert seen["elements"] == 0
    assert seen["first"].startswith(f"{markup}: 3,000 bytes at offset 0")
    assert seen["hovered"] == "last: 2,000 bytes at offset 0, live from 2 until 4"
    assert seen["opacity"] == 255
    assert seen["zoom"] == 2
    assert seen["found"] == seen["hovered"]


def test_fifty_thousand_buffers(tmp_path):
    rows = "".join(f"b{i},{i},{i + 100},{64 + i % 7},\n" for i in range(49_999))
    seen = visit(tmp_path, rows + "last,60000,60001,64,\n")
    assert "50,000" in seen["summary"]
    assert len(seen["rows"]) == 20
    assert seen["found"].startswith("last: 64 bytes")
