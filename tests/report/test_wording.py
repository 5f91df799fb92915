"""Settings in the field's words. What the user typed stays as it is."""

import pytest

from blresearch.present import wording


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("Sample(window=1y)", "sample covariance (window 1 year)"),
        (
            "RiskParity under LedoitWolf(window=6m)",
            "risk parity under Ledoit-Wolf shrinkage (window 6 months)",
        ),
        ("FixedWeights(weights={Cash: 0.15, a=1y: -0.2})", "fixed weights (Cash 15%, a=1y -20%)"),
        ("Idzorek(confidence=0.07)", "imposed, at 7%"),
        ("MyRisk", "MyRisk"),
    ],
)
def test_a_component(label, words):
    assert wording.component(label) == words


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("Momentum(lookback=6m, skip=1w)", "Momentum (lookback 6 months, skip 1 week)"),
        ("value, Reversal(lookback=1m), Cash", "value, Reversal (lookback 1 month), Cash"),
        ("Desk(EU)", "Desk(EU)"),
        ("my Model(a=1)", "my Model(a=1)"),
    ],
)
def test_only_the_names_that_were_made_for_models_are_put_in_words(names, words):
    assert wording.model(names) == words
