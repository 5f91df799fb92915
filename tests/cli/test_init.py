import re

import pytest

import blresearch as bl
from blresearch.cli import main


@pytest.fixture
def init(capsys, tmp_path, monkeypatch):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["init", *arguments])
        return stop.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return call


def test_the_starter_runs_as_written(init):
    assert init() == (0, "Wrote study.toml. Run it with: blresearch run study.toml\n")
    study, source = bl.load_study("study.toml")
    returns = study.run(source).returns
    assert list(returns) == ["black_litterman", "mean_variance", "market"]
    assert len(returns) > 2500
    assert returns.notna().all(axis=None)


def test_the_commented_settings_work_when_switched_on(init, tmp_path):
    init()
    path = tmp_path / "study.toml"
    text = path.read_text()
    simulated = re.search(r"^\[market\]\n(.+\n)+", text, re.MULTILINE)[0]
    kinds = []
    for block in re.findall(r"^# \[market\]\n(?:.+\n)+", text, re.MULTILINE):
        path.write_text(text.replace(simulated, re.sub(r"(?m)^# ", "", block)))
        kinds.append(type(bl.load_study(path).source))
    assert kinds == [bl.Yahoo, bl.French, bl.Files]

    path.write_text(re.sub(r"# (lag =|start = \"2010\" |grid =|confidence =|\{ kind)", r"\1", text))
    study, source = bl.load_study(path)
    returns = study.run(source).returns
    assert (returns.shape[1], returns.index[0].year) == (4, 2010)


@pytest.mark.parametrize(
    ("argument", "written"),
    [("a/my study.toml", "a/my study.toml"), ("new", "new/study.toml"), (".", "study.toml")],
)
def test_it_never_overwrites(init, tmp_path, argument, written):
    assert init(argument)[0] == 0
    assert "[market]" in (tmp_path / written).read_text()
    (tmp_path / written).write_text("mine")
    code, text = init(argument)
    assert code == 1
    assert "already exists" in text
    assert (tmp_path / written).read_text() == "mine"


def test_another_suffix_is_refused(init, tmp_path):
    assert init("study.yaml") == (1, "Error: A study file ends in .toml. Try study.toml.\n")
    assert not list(tmp_path.iterdir())


def test_the_committees_starter_runs_and_reports_each_view_and_author(init, tmp_path, capsys):
    assert init("--views")[0] == 0
    with pytest.raises(SystemExit) as stop:
        main(["run", "study.toml", "--out", "run"])
    shown, page = capsys.readouterr().out, (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert stop.value.code == 0
    for text in ("How each view turned out", "How each author turned out", "Abroad", "Equity desk"):
        assert text in shown and text in page
    code, text = init("other.toml", "--views")
    assert code == 1 and "views.xlsx already exists" in text
    assert not (tmp_path / "other.toml").exists()
