"""The peak memory of a whole study on a large market with caps, volumes, sectors, signals and market impact.

python benchmarks/large_market.py [ASSETS]
"""

import harness  # isort: skip

import resource
import sys

import blresearch as bl


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main(assets: int = 10_000) -> None:
    market = harness.simulated(assets, 20, sectors=10, styles=4, volumes=True, listings=0.3)
    row = {
        "assets": assets,
        "market, GB": sum(each.nbytes for each in market.panel.arrays().values()) / 1e9,
        "peak while simulating, GB": peak(),
    }
    strategy = bl.BlackLitterman(
        bl.FactorRisk(["style1", "style2", "style3", "style4"], ["sector"]),
        views=bl.Momentum(),
        confidence=bl.Idzorek(0.01),
    )
    result = bl.Study({"bl": strategy}, cost_bps=5, capital=1e9).run(market)
    result.summary()
    harness.print_table("Twenty daily years", [row | {"peak after the study, GB": peak()}])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
