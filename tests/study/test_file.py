import pytest
from sklearn.covariance import OAS

import blresearch as bl
from blresearch.core.components import describe
from blresearch.core.components.kinds import build

MARKET = 'market = { kind = "Simulated" }\n'


def load(folder, text, **options):
    (folder / "study.toml").write_text(text, **options)
    return bl.load_study(folder / "study.toml")


def test_a_file_is_the_same_study_as_its_python(tmp_path):
    text = """
    rebalance = "3m"
    start = 2005-01-01
    [market]
    kind = "Simulated"
    seed = 3
    [strategies.bl]
    kind = "BlackLitterman"
    covariance = { kind = "ConstantCorrelation", window = "3y" }
    views = [
        { kind = "Momentum", skip = 0 },
        { kind = "View", weights = { S01 = 1, S02 = -1 }, value = 0.02 },
    ]
    tau = { kind = "RiskyShare", share = 0.9 }
    constraints = { max_weight = 0.25 }
    grid = { covariance.window = ["1y", "3y"], "views.0.lookback" = { short = "6m", long = "12m" } }
    [strategies.oas]
    kind = "MinimumVariance"
    covariance = { kind = "sklearn.covariance:OAS" }
    """
    views = [bl.Momentum(skip=0), bl.View({"S01": 1, "S02": -1}, 0.02)]
    base = bl.BlackLitterman(
        bl.ConstantCorrelation("3y"),
        views=views,
        tau=bl.RiskyShare(0.9),
        constraints=bl.Constraints(max_weight=0.25),
    )
    axes = {"covariance.window": ["1y", "3y"], "views.0.lookback": {"short": "6m", "long": "12m"}}
    expected = bl.Study(
        bl.grid("bl", base, axes) | {"oas": bl.MinimumVariance(OAS())}, "3m", start="2005-01-01"
    )
    study, source = load(tmp_path, text, encoding="utf-8-sig", newline="\r\n")
    assert (study, source) == (expected, bl.Simulated(seed=3))
    assert next(iter(study.strategies)) == "bl[covariance.window=1y, views.0.lookback=short]"
    assert build(describe(expected)) == expected


def test_two_studies_may_each_have_a_module_of_one_name(tmp_path):
    for size in (1, 2):
        folder = tmp_path / str(size)
        folder.mkdir()
        (folder / "own.py").write_text(f"class Own:\n    def forecast(self, history):\n        return {size}")
        study, _ = load(
            folder, MARKET + 'strategies.s = { kind = "MeanVariance", forecasts = { kind = "own:Own" } }'
        )
        assert study.strategies["s"].forecasts[0].forecast(None) == size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'cost_bp = 5\nstrategies.s = { kind = "MeanVariance" }',
            "no setting 'cost_bp'. Did you mean 'cost_bps'",
        ),
        ('strategies.s = { kind = "BlackLiterman" }', "Strategy 's'.*Did you mean 'BlackLitterman'"),
        ('strategies.s = { kind = "BlackLitterman", view = [] }', "Did you mean 'views'"),
        (
            'strategies.s = { kind = "MeanVariance", constraints = { max_wieght = 1 } }',
            "Did you mean 'max_weight'",
        ),
        ('strategies.s = { kind = "MeanVariance", covariance = "Sample" }', "write { kind ="),
        ('strategies.s = { kind = "MeanVariance", covariance = { window = 9 } }', "write { kind ="),
        (
            'strategies.s = { kind = "MeanVariance", grid = { "covariance.windw" = [9] } }',
            "Did you mean 'window'",
        ),
        ('strategies.s = { kind = "MeanVariance", grid = { risk_aversion = 3 } }', "must be a list"),
        ('strategies.s = { kind = "MeanVariance", grid = { risk_aversion = [3, 3] } }', "repeats a setting"),
        (
            'strategies.s = { kind = "MeanVariance", forecasts = [{ kind = "absent:X" }] }',
            r"absent\.py beside",
        ),
        ('strategies.s = { kind = "Hold" }', "benchmark is required"),
        ('strategies.s = { kind = "Momentum" }', "not a strategy"),
        ('rebalance = "monthly"\nstrategies.s = { kind = "MeanVariance" }', "'monthly' is not a span"),
        ('start = "03/04/2005"\nstrategies.s = { kind = "MeanVariance" }', "year first"),
        ('baseline = "t"\nstrategies.s = { kind = "MeanVariance" }', "no strategy 't'"),
        ("strategies.s = 3", "with a kind"),
        ("", r"needs a \[strategies\] table"),
        ("rebalance = 1m", "not valid TOML.*line 2"),
    ],
)
def test_mistakes_name_the_file_the_cause_and_the_remedy(tmp_path, text, message):
    with pytest.raises(bl.ConfigError, match=rf"study\.toml.*{message}"):
        load(tmp_path, MARKET + text)


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    with pytest.raises(bl.ConfigError, match="1,000,000 strategies; the limit is 20,000"):
        bl.grid("g", bl.BlackLitterman(), {"tau": range(1, 1001), "risk_aversion": range(1, 1001)})
