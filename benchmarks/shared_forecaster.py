"""What 20 strategies cost, over one, when they share a gradient-boosting forecaster."""

import harness  # isort: skip
from sklearn.ensemble import HistGradientBoostingRegressor

import blresearch as bl

if __name__ == "__main__":
    market = harness.simulated(100)
    features = [bl.Momentum(), bl.Reversal(), bl.HistoricalMean()]
    base = bl.BlackLitterman(views=[bl.Regression(HistGradientBoostingRegressor(), features)])
    rules = [bl.TrackRecord(), bl.HeLitterman(), bl.Idzorek(0.1), bl.Idzorek(0.02), bl.Haesen(0.05)]
    axes = {
        "confidence": rules,
        "prior": [bl.MarketCap(), bl.RiskParity()],
        "constraints.max_weight": [0.1, 0.25],
    }
    studies = bl.Study({"bl": base}), bl.Study(bl.grid("bl", base, axes))
    one, twenty = (harness.timed(lambda study=study: study.run(market))[0] for study in studies)
    harness.print_table(
        "100 assets, 20 daily years", [{"one, s": one, "twenty, s": twenty, "ratio": twenty / one}]
    )
