import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markets import market_of, random_prices

import blresearch as bl
from blresearch.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return exit_.value.code, *capsys.readouterr()

    return run


def test_the_industries_study_matches_an_independent_calculation(shared, command, tmp_path, monkeypatch):
    shutil.copytree(shared / "data/french", tmp_path / "cache/french", copy_function=shutil.copyfile)
    monkeypatch.setenv("BLRESEARCH_CACHE", str(tmp_path / "cache"))
    code, printed, _ = command("run", ROOT / "strategies/industries.toml")
    assert code == 0 and "1979-06-30 to 2025-12-31" in printed
    result = bl.load_result("runs/industries")
    summary = result.summary().loc[["market", "bl", "plug_in"]]
    assert len(result.returns) == 558 and result.returns.notna().all().all()
    assert summary.sharpe.tolist() == pytest.approx([0.5718, 0.6354, 0.4466], abs=0.00005)
    assert summary.final_wealth.tolist() == pytest.approx([221.492, 1082.671, 158.174], abs=0.0005)


DAILY = """
[strategies.bl]
kind = "BlackLitterman"
prior = { kind = "RiskParity" }
views = [{ kind = "Momentum" }, { kind = "Reversal" }]
[strategies.plug_in]
kind = "MeanVariance"
"""


@pytest.mark.parametrize(
    ("market", "first", "last"),
    [
        ("returns = 'DATA/sp500_returns.csv.gz', cash_column = 'USDOLLAR'", 431, 431),
        ("prices = 'DATA/late_listings_prices.csv'", 10, 20),
    ],
)
def test_daily_studies_on_real_stocks(shared, command, market, first, last):
    table = market.replace("DATA", str(shared / "data/panels"))
    Path("study.toml").write_text(f'market = {{ kind = "Files", {table} }}\n{DAILY}')
    assert command("run", "study.toml")[0] == 0
    result = bl.load_result("runs/study")
    assert result.wide("assets", "diagnostics").bl.iloc[[0, -1]].tolist() == [first, last]
    assert np.allclose(result.weights["bl"].sum(axis=1), 1)
    assert 0.1 < result.summary().volatility["bl"] < 0.25


def test_a_study_file_with_relative_paths_and_the_users_own_class(command, tmp_path):
    folder, prices = tmp_path / "project", random_prices()
    folder.mkdir()
    prices.to_parquet(folder / "prices.parquet")
    market_of(prices).history().caps.to_csv(folder / "caps.csv")
    (folder / "tilt.py").write_text(
        "import blresearch as bl\n@bl.component\nclass Tilt:\n    scale: float = 1.0\n"
        "    def forecast(self, history):\n        return self.scale * history.returns.iloc[-1]\n"
    )
    (folder / "study.toml").write_text(
        'market = { kind = "Files", prices = "prices.parquet", caps = "caps.csv" }\n'
        '[strategies."[bold]x:smile:"]\nkind = "BlackLitterman"\nconfidence = { kind = "HeLitterman" }\n'
        'views = [{ kind = "tilt:Tilt", scale = 0.5 }]\n'
    )
    code, printed, _ = command("run", folder / "study.toml")
    assert code == 0
    for shown in ("[bold]x:smile:", "Decisions: every month.", "Trading cost: 10 bp"):
        assert shown in printed
    forecasts = bl.load_result("runs/study").forecasts
    assert np.allclose(forecasts.value[-6:], 0.5 * prices.pct_change().iloc[-2])
    assert "runs/study-2" in command("run", folder / "study.toml")[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "Cannot read study.toml"), ('market = { kind = "Files", prices = "no.csv" }' + DAILY, "no.csv")],
)
def test_a_failure_is_one_message(command, text, message):
    if text:
        Path("study.toml").write_text(text)
    code, _, error = command("run", "study.toml")
    assert code == 1 and error.startswith("Error: ") and message in error and "Traceback" not in error
    assert not Path("runs").exists()


def loaded_by(code):
    listed = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"],
        capture_output=True,
        text=True,
        check=True,
    )
    return set(listed.stdout.split())


def test_heavy_libraries_load_only_when_used():
    assert not loaded_by("import blresearch.cli") & {"numpy", "pandas", "pydantic"}
    study = (
        "import blresearch as bl\n"
        "bl.Study({'s': bl.BlackLitterman(views=[bl.Momentum()])}).run(bl.Simulated(years=8))"
    )
    assert not loaded_by(study) & {
        "sklearn",
        "vectorbt",
        "yfinance",
        "plotly",
        "arch",
        "scipy.stats",
        "joblib",
    }


def test_the_demo_teaches_its_lesson_on_realistic_returns_and_loads_no_heavy_library(tmp_path):
    """benchmarks/demo.py counts how often the lesson holds on other seeds."""
    demo = f"import os, blresearch.cli\nos.chdir({str(tmp_path)!r})\n"
    demo += "blresearch.cli.app(['demo'], standalone_mode=False)"
    heavy = {"arch", "clarabel", "cvxpy", "joblib", "matplotlib", "plotly.graph_objs", "sklearn", "vectorbt"}
    heavy |= {"yfinance", *(f"scipy.{part}" for part in ("optimize", "special", "stats"))}
    words, result = loaded_by(demo), bl.load_result(tmp_path / "runs/demo")
    assert not words & heavy and "simulated" in words and (result.folder / "report.html").exists()
    assert result.manifest["data"]["source"]["seed"] == 0
    assert 0.05 < result.summary().annual_return["market"] < 0.11
    assert result.summary().sharpe.idxmax() == "ensemble"
    assert result.comparison.sharpe_pvalue_adjusted["ensemble"] < 0.05
    status = result.table("scorecard", "ensemble").set_index("model").status
    assert (status["analyst"], status["noise"]) == ("earned", "unproven")


def test_a_grid_is_printed_by_its_values(command):
    Path("study.toml").write_text(
        'market = { kind = "Simulated", years = 5 }\n[strategies.mv]\nkind = "MeanVariance"\n'
        'grid = { "covariance.window" = ["1y"], "constraints.max_weight" = [0.1, 0.5] }'
    )
    printed = command("run", "study.toml")[1]
    for shown in (
        "mv[covariance window, constraints max weight]",
        "mv[1y, 0.5]",
    ):
        assert shown in printed
