"""The manual's code runs, its links lead somewhere, and what it names exists."""

import re

import pytest
from blocks import Page
from markdown_it import MarkdownIt
from onnx_support import ROOT

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md")),
]
on_each_page = pytest.mark.parametrize("page", PAGES)


@on_each_page
def test_the_code_runs(page, prefix, tmp_path):
    Page(page, (ROOT / page).read_text(), prefix, tmp_path).check()


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ("```\ndunnage devices\n```", "needs its language"),
        ("    dunnage devices", "needs its language"),
        ("```rust\nfn main() {}\n```", "nothing runs this language"),
        ("```text\ndunnage_queue_flush(queue);\n```", "this is code"),
        ('```glsl title="a.comp"\nvoid main() {}\n```', "no later block uses a.comp"),
        ("```c\ndunnage_queue_flush(NULL);\n```", "line 2: queue_flush"),
        ('```c\nputs("one"); /* Prints two */\n```', "'one'"),
        ("```sh\ndunnage no-such-command\n```", "no-such-command"),
        ("```sh\n./dev build\ndunnage no-such-command\n```", "a block of their own"),
        ("```sh\npython bench/absent.py\n```", "absent.py"),
        ("```console\n$ dunnage --version\ndunnage 0\n```", "dunnage "),
        ("```python\nimport dunnage\ndunnage.absent()\n```", "absent"),
        ("```cmake\ntarget_link_libraries(app dunnage::absent)\n```", "dunnage::absent"),
    ],
)
def test_no_wrong_block_gets_by(block, words, prefix, tmp_path):
    with pytest.raises(AssertionError, match=words):
        Page("page.md", block, prefix, tmp_path).check()


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(path):
    for token in MarkdownIt().enable("table").parse(path.read_text()):
        for child in token.children or []:
            link = child.attrGet("href") or child.attrGet("src")
            if link and "://" not in link:
                yield link


@on_each_page
def test_links_lead_somewhere(page):
    path = ROOT / page
    for link in links_of(path):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= set(links_of(ROOT / "README.md"))


def test_names_exist():
    """Functions, types, constants, options and variables. One that ends in _ is a prefix."""
    name = r"\b(?:dunnage|DUNNAGE)_\w+"
    areas = [
        "include",
        "src",
        "cli",
        "provider",
        "python",
        "cmake",
        "tests/support",
        "tests/backend",
    ]
    areas += ["tests/graph", "tests/model", "tests/ops", "tests/plan", "tests/python", "bench"]
    files = [path for area in areas for path in (ROOT / area).rglob("*") if path.is_file()]
    files += [ROOT / "dev", ROOT / "CMakeLists.txt"]
    known = {found for path in files for found in re.findall(name, path.read_text("latin-1"))}
    for page in PAGES:
        named = set(re.findall(name, (ROOT / page).read_text()))
        assert {found for found in named - known if not found.endswith("_")} == set(), page
