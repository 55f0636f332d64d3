"""The manual's links, and the pages and files that it and the sources name."""

import re

import pytest

from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
SOURCE_FOLDERS = ["agent", "probes", "slots", "tests", "packaging"]

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each local link's file and anchor."""
    for target in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@each_page
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `top`\n[a](#the-top) [b](gone.md) [c](a.md#comment)\n```\n# comment\n```\n")
    assert broken_links(page) == [("gone.md", ""), ("a.md", "comment")]


def test_the_index_names_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {file for file, _ in links(index)} == {index}


@each_page
def test_named_sources_exist(page):
    names = re.findall(rf"`((?:{'|'.join(SOURCE_FOLDERS)})/[\w./*-]+)[` ]", prose(page))
    assert [name for name in names if not any(ROOT.glob(name))] == []


def test_pages_that_the_sources_name_exist():
    files = [file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file()]
    pattern = re.compile(r"(?<![\w/])docs/([\w/-]+\.md)|/doc/startd\\?-agent/(\w+/[\w-]+\.md)")
    named = {
        (str(file.relative_to(ROOT)), "".join(groups))
        for file in files
        if "__pycache__" not in file.parts
        for groups in pattern.findall(file.read_text(errors="replace"))
    }
    assert named
    assert [(file, page) for file, page in named if not (DOCS / page).exists()] == []
