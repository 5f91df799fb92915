"""The manual's examples run, its links resolve, and it covers every public name and stored column."""

import dataclasses
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import blresearch as bl
from blresearch.cli import app, main
from blresearch.results.schemas import SCHEMAS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
BLOCK = re.compile(r"(<!-- not run -->\n)?(?:as `([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
# What each tutorial tells its reader to expect: text that it prints, and pages that it writes.
TUTORIALS = {
    "tutorial-ensemble.md": (
        ["are unproven", "earned its place", "The runs agree on every date that both have"],
        ["evaluations/models/evaluation.html", "runs/live/report.html"],
    ),
    "tutorial-learning.md": (
        ["2.757 earned", "Nothing shows that it depends on", "1 of 19 did"],
        ["runs/learnt/report.html", "checks/robustness.html"],
    ),
    "tutorial-equity.md": (
        ["'enhanced' beat the benchmark 'index'", "specific", "neutral"],
        ["runs/enhanced/report.html"],
    ),
    "tutorial-committee.md": (
        ["How each author turned out", "could be luck", "Why it moved", "Limits that bind", "fall 25%"],
        ["runs/fund/report.html", "today/memo.html"],
    ),
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLRESEARCH_CACHE", str(tmp_path / "cache"))


def cases(pages):
    slow = {"vectorbt.md", "tutorial-learning.md"}
    return [pytest.param(p, id=p.name, marks=[pytest.mark.slow] if p.name in slow else []) for p in pages]


def blocks(page):
    """Each fenced block's language and text, with the file name that the page says to save it as."""
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, text, name) for skipped, name, language, text in found if not skipped]


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program != "blresearch":
        subprocess.run([program, *arguments], check=True)
        return
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 0, line


@pytest.mark.parametrize("page", cases(page for page in PAGES if page.name not in TUTORIALS))
def test_examples_run(page):
    scope = {"__name__": "__main__"}
    for language, text, _ in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), scope)
        elif language == "toml" and "[market]" in text and "[strategies" in text:
            Path("study.toml").write_text(text, encoding="utf-8")
            assert bl.load_study("study.toml").study.strategies


@pytest.mark.parametrize("page", cases(sorted(ROOT.glob("docs/tutorial*.md"))))
def test_a_tutorial_runs_in_full_from_its_page_alone(page, capsys):
    source = page.read_text(encoding="utf-8")
    assert "not run -->" not in source and "strategies/" not in source
    scope = {"__name__": "__main__"}
    for language, text, name in blocks(page):
        if name:
            Path(name).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), scope)
        elif language == "sh":
            for line in text.splitlines():
                run_command(line)
        else:
            assert language == "text", f"The page does not say what to do with this block:\n{text}"
    printed = " ".join(capsys.readouterr().out.split())
    phrases, files = TUTORIALS[page.name]
    assert [phrase for phrase in phrases if phrase not in printed] == []
    assert all(file in source and Path(file).stat().st_size > 1000 for file in files)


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
