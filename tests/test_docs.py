"""The manual's examples run, its links resolve, and it covers every public name and stored column."""

import dataclasses
import re
from pathlib import Path

import pytest

import blresearch as bl
from blresearch.cli import app
from blresearch.results.schemas import SCHEMAS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    found = re.findall(
        rf"(<!-- not run -->\n)?```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    )
    return [code for skipped, code in found if not skipped]


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLRESEARCH_CACHE", str(tmp_path / "cache"))
    scope = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), scope)
    for text in blocks(page, "toml"):
        if "[market]" in text and "[strategies" in text:
            (tmp_path / "study.toml").write_text(text, encoding="utf-8")
            assert bl.load_study("study.toml").study.strategies


@each_page
def test_links_resolve(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def mentioned(word, text=MANUAL):
    return re.search(rf"\b{re.escape(word)}\b", text) is not None


@pytest.mark.parametrize("name", bl.__all__)
def test_each_public_name_and_setting_is_documented(name):
    value = getattr(bl, name)
    assert mentioned(name) and value.__doc__
    if hasattr(value, "__pydantic_fields__"):
        assert [field.name for field in dataclasses.fields(value) if not mentioned(field.name)] == []


def test_each_command_page_and_column_is_documented():
    assert all(mentioned(f"blresearch {command.callback.__name__}") for command in app.registered_commands)
    assert all(f"docs/{page.name}" in PAGES[0].read_text(encoding="utf-8") for page in PAGES[1:])
    outputs = (ROOT / "docs/outputs.md").read_text(encoding="utf-8")
    assert [
        word
        for name, schema in SCHEMAS.items()
        for word in (name, *schema.names)
        if not mentioned(word, outputs)
    ] == []
