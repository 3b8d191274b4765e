"""Build one page from its stored outputs, check it, and take screenshots.

python -m tools.preview book/part1/05-irls.ipynb [--phone] [--dark] [--no-browser]

The page is numbered as chapter 1, and its links to other chapters are blank.
"""

import argparse
import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import yaml
from playwright.sync_api import Page

from tools import browser, layout
from tools.sphinx_build import build

COMPANIONS = ["book/notation", "book/references"]
MISSING = re.compile(
    r"(?:undefined label:|unknown document:|reference target not found:"
    r"|Unknown source document"
    r"|equation not found:|term not in glossary:|WARNING: label) '?([^'\[]*[^'\[ ])"
)
# Chromium shrinks the window for an instant in a full-page screenshot. The theme
# would slide its sidebars out and back, and the article would move with them.
STILL = "* { transition: none !important; }"


def build_page(page: Path, folder: Path) -> list[str]:
    """Build a page with the notation and the references. Return the warnings."""
    name = layout.docname(page)
    others = [
        other
        for other in COMPANIONS
        if other != name and any(layout.ROOT.glob(f"{other}.*"))
    ]
    root = others.pop(0) if others else name
    subtrees = [
        {"entries": [{"file": file}], "numbered": 2 if file == name else False}
        for file in [name, *others]
        if file != root
    ]
    toc = folder / "_toc.yml"
    toc.write_text(
        yaml.dump({"root": root} | ({"subtrees": subtrees} if subtrees else {}))
    )
    with contextlib.redirect_stderr(io.StringIO()) as log:
        build(folder / "html", external_toc_path=toc.as_posix())
    lines = re.sub(r"\x1b\[[\d;]*m", "", log.getvalue()).splitlines()
    about_others = tuple(
        str(layout.ROOT / other) + "." for other in COMPANIONS if other != name
    )
    return [
        line.replace(f"{layout.ROOT}/", "")
        for line in lines
        if line.strip() and not line.startswith(about_others)
    ]


def report_references(labels: set[str], page: Path) -> None:
    """Say which of the labels that the page lacks are found elsewhere in the book."""
    sources = [*layout.notebooks(), *layout.BOOK.rglob("*.md")]
    book = "".join(s.read_text("utf-8") for s in sources if s != page.resolve())
    pages = {source.stem for source in sources}
    found = {
        label
        for label in labels
        if Path(label).stem in pages
        or re.search(
            rf'(\(|:label: |:name: |"name": "){re.escape(label)}(?![\w-])', book
        )
    }
    if found:
        print("References to other pages:", ", ".join(sorted(found)))
    if labels - found:
        print(
            "References with no label in the book:", ", ".join(sorted(labels - found))
        )


def photograph(tab: Page, folder: Path) -> None:
    """Save the article in tiles small enough to read."""
    tab.evaluate("checks.unfold('.solution > details')")
    box = tab.locator("article.bd-article").bounding_box()
    assert box is not None
    step, bottom = 1500, int(box["y"] + box["height"])
    tiles = range(0, bottom, step)
    for number, top in enumerate(tiles, start=1):
        tab.screenshot(
            path=folder / f"{number:02}.png",
            full_page=True,
            style=STILL,
            clip={
                "x": box["x"],
                "y": top,
                "width": box["width"],
                "height": min(step + 30, bottom - top),
            },
        )
    print(f"Screenshots: {folder}/01.png to {len(tiles):02}.png")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("page", type=Path)
    for flag in ("--phone", "--dark", "--no-browser"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    page = arguments.page
    if not page.is_file():
        parser.error(f"{page} does not exist")

    folder = Path(tempfile.gettempdir()) / "glmtext-preview" / page.stem
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    warnings = build_page(page, folder)
    report_references({m[1] for w in warnings if (m := MISSING.search(w))}, page)
    faults = [warning for warning in warnings if not MISSING.search(warning)]
    built = folder / "html" / f"{layout.docname(page)}.html"
    if built.exists() and not arguments.no_browser:
        with browser.chromium() as tab:
            tab.emulate_media(color_scheme="dark" if arguments.dark else "light")
            browser.resize(tab, browser.PHONE if arguments.phone else browser.DESKTOP)
            faults += browser.load(tab, built)
            photograph(tab, folder)
            faults += browser.page_faults(tab)
    print("\n".join(faults) or "No faults.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
