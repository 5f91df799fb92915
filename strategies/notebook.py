# %% [markdown]
# # Which forecasts earn their place?
#
# Run this as a script, or cell by cell in an editor that reads `# %%`. The market is simulated, so we know
# the answer: "analyst" sees each asset's alpha through noise, and "noise" knows nothing.

# %%
from sklearn.linear_model import Ridge

import blresearch as bl

market = bl.Simulated(assets=30, years=35, frequency="monthly", alpha=0.08, seed=1).load()
print(market)

# %% [markdown]
# Three models, under one mandate. Black-Litterman learns how far to trust each; the plug-in averages them.

# %%
ridge = bl.Regression(Ridge(alpha=10), ["analyst", "noise", bl.Momentum()], name="ridge")
models = [ridge, bl.Momentum(), bl.Signal("noise")]
mandate = bl.Constraints(max_weight=0.15)
strategies = {
    "bl": bl.BlackLitterman(views=models, constraints=mandate),
    "plug_in": bl.MeanVariance(forecasts=models, constraints=mandate),
    "market": bl.Hold(bl.MarketCap()),
}
study = bl.Study(strategies).with_ablations("bl")
result = study.run(market)
print(result)

# %% [markdown]
# The scorecard judges each forecast. Leaving a model out says what it adds to the portfolio.

# %%
scorecard = result.table("scorecard", "bl").set_index("model")
print(scorecard[["rank_correlation", "t_statistic", "mean_confidence", "contribution"]].round(3))
print(result.compare(baseline="bl").filter(like="without", axis=0)[["sharpe_difference", "sharpe_pvalue"]])

# %% [markdown]
# Is the lead over the plug-in real, and did anything see the future?

# %%
print(result.verdict())
print(bl.Study(strategies).audit(market, dates=1, replay=False))

# %% [markdown]
# The last line of a cell shows a chart. `result.report("report.html")` writes them all to one page.

# %%
result.plot.wealth()
