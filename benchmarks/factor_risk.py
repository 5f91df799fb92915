"""FactorRisk beside skfolio's characteristics model, and a whole study as the number of stocks grows.

    python benchmarks/factor_risk.py peer [ASSETS]
    python benchmarks/factor_risk.py scale [ASSETS ...]

Both use 50 factors: the market, 10 sectors and 39 styles. In the study, 10 of those are statistical.
"""

import harness  # isort: skip

import json
import resource
import sys
import time

import numpy as np

import blresearch as bl

SECTORS, STYLES, STATISTICAL = 10, 39, 10


def styles(count: int) -> list[str]:
    return [f"style{number}" for number in range(1, count + 1)]


def peer(assets: int = 3000) -> None:
    """One estimate from two years of daily bars. Neither side is charged for building its panel."""
    from skfolio.containers import AssetPanel
    from skfolio.descriptor import Passthrough
    from skfolio.factor_exposure import FixedWeightedFactor, GlobalFactor, OneHotCategoricalFactors
    from skfolio.prior import CharacteristicsFactorModel

    market = harness.simulated(assets, 2, sectors=SECTORS, styles=STYLES)
    panel, ours = market.panel, bl.FactorRisk(styles(STYLES), ["sector"], statistical=0, window="1y")
    fields = {"returns": panel.excess[1:], "market_cap": panel.caps[1:]}
    fields |= {name: panel.signal(name)[0][1:] for name in styles(STYLES)}
    theirs = AssetPanel(fields=fields, observations=panel.days[1:], asset_names=panel.assets.names)
    codes, labels = panel.category("sector")
    theirs.add_categorical_field(name="sector", values=codes[1:].astype(np.int32), levels=list(labels))
    model = CharacteristicsFactorModel(
        factors=[
            ("market", GlobalFactor()),
            ("sector", OneHotCategoricalFactors(category="sector", family="sector")),
            *(
                (name, FixedWeightedFactor(descriptors=[(name, Passthrough(name))], family="style"))
                for name in styles(STYLES)
            ),
        ],
        constrained_families=[("sector", None)],
    )
    our_time, covariance = harness.timed(lambda: bl.estimate_covariance(market, ours))
    their_time, _ = harness.timed(lambda: model.fit(characteristics=theirs), repeats=1)
    ratios = np.diag(covariance.to_frame()) / np.diag(252 * model.return_distribution_.covariance)
    row = {
        "assets": assets,
        "blresearch, s": our_time,
        "skfolio, s": their_time,
        "ratio": their_time / our_time,
    }
    harness.print_table(
        "Estimating 50 factors", [row | {"median ratio of volatilities": np.median(ratios) ** 0.5}]
    )


def study(assets: int) -> None:
    """Twenty daily years, rebalanced monthly, in a process of its own so that its peak memory is known."""
    market = harness.simulated(assets, 20, sectors=SECTORS, styles=STYLES - STATISTICAL, listings=0.1)
    risk = bl.FactorRisk(styles(STYLES - STATISTICAL), ["sector"], STATISTICAL)
    strategy = bl.BlackLitterman(risk, views=bl.Momentum(), confidence=bl.Idzorek(0.01))
    start = time.process_time()
    dates = len(bl.Study({"bl": strategy}, cost_bps=5).run(market).weights["bl"])
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    row = {"assets": assets, "study, s": seconds, "ms a date": 1000 * seconds / dates}
    print(json.dumps(row | {"µs a date and asset": 1e6 * seconds / dates / assets, "peak, GB": peak}))


def scale(*sizes: int) -> None:
    rows = [json.loads(harness.python(__file__, "study", size)) for size in sizes or (1000, 3000, 10_000)]
    harness.print_table(
        "Black-Litterman under FactorRisk, 20 daily years; memory includes the simulation", rows
    )


if __name__ == "__main__":
    {"peer": peer, "scale": scale, "study": study}[sys.argv[1]](*map(int, sys.argv[2:]))
