import pandas as pd
import pytest
import requests
from sources.services import french_text, walk, zipped

import blresearch as bl
from blresearch.cli import main

pytest_plugins = ["sources.services"]


@pytest.fixture
def fetch(yahoo, library, capsys, tmp_path, monkeypatch):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["fetch", *arguments])
        return stop.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    yahoo.add("AAA", walk(), shares={"2020-02-03": 5})
    yahoo.add("BBB", walk(seed=1), instrumentType="ETF")
    return call


def write_study(path, market):
    strategy = '[strategies.equal]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }'
    path.write_text(f"[market]\n{market}\n{strategy}")


@pytest.mark.parametrize("arguments", [["aaa", "BBB"], ["AAA,BBB"], ["list.txt"], ["study.toml"]])
def test_after_a_fetch_the_study_runs_offline(fetch, yahoo, tmp_path, cache, arguments):
    (tmp_path / "list.txt").write_text("AAA\nBBB\n")
    write_study(tmp_path / "study.toml", 'kind = "Yahoo"\ntickers = "list.txt"')
    code, text = fetch(*arguments)
    assert code == 0
    assert "AAA: 2020-01-01 to 2020-12-31, USD, caps from 2020-02-03\nBBB: 2020-01-01" in text
    assert str(cache) in text
    yahoo.down = requests.ConnectionError()
    study, source = bl.load_study("study.toml")
    assert study.run(source).weights["equal"].shape == (11, 2)


def test_only_refresh_downloads_again(fetch, yahoo):
    fetch("AAA")
    fetch("AAA")
    assert yahoo.asked["chart", "AAA"] == 1
    fetch("AAA", "--refresh")
    assert yahoo.asked["chart", "AAA"] == yahoo.asked["shares", "AAA"] == 2


def test_a_french_data_set_comes_with_its_factors(fetch, library, cache):
    table = pd.DataFrame({"A": [1.0, 2.0]}, index=["202001", "202002"])
    library.files["1_Thing"] = zipped(french_text({"Value Weighted Returns": table}))
    library.files["F-F_Research_Data_Factors"] = zipped(french_text({"": table.assign(RF=0.1)}))
    code, text = fetch("1_Thing")
    assert code == 0
    assert "1_Thing_CSV.zip: 2020-01-31 to 2020-02-29" in text
    assert len(list((cache / "french").glob("*.zip"))) == 2
    assert fetch("F-F_Research_Data_Factors_CSV.zip", "--refresh")[0] == 0
    assert library.asked == ["1_Thing", *["F-F_Research_Data_Factors"] * 2]


def test_a_study_with_nothing_to_download(fetch, tmp_path):
    write_study(tmp_path / "study.toml", 'kind = "Simulated"')
    assert fetch("study.toml") == (0, "study.toml has a Simulated market, which downloads nothing.\n")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("NOPE", "Yahoo does not know the symbol 'NOPE'"),
        ("No_Such_Set", "has no data set"),
        ("absent.toml", "Cannot read absent.toml"),
        ("absent.txt", "There is no file absent.txt"),
        ("data/list.xlsx", "not a study file"),
        ("[bold]", "'[BOLD]' cannot be a Yahoo symbol"),
    ],
)
def test_failures_are_plain_messages(fetch, argument, message):
    code, text = fetch("AAA", argument)
    assert code == 1
    assert text.startswith("Error: ")
    assert message in text


def test_an_interruption_keeps_what_came_before(fetch, yahoo, cache):
    yahoo.faults["chart", "BBB"] = [KeyboardInterrupt()]
    assert fetch("AAA", "BBB") == (130, "Interrupted. Whatever was downloaded is kept in the cache.\n")
    assert [path.name for path in cache.rglob("*.parquet")] == ["prices-AAA.parquet"]


def test_a_terminal_shows_progress(fetch, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "3/3" in fetch("AAA", "BBB")[1]
