"""Jumps in Yahoo's adjusted close that no dividend or split accounts for."""

import numpy as np
import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose

from blresearch.sources.yahoo_repair import repair

TRUE = random_prices(2, 1, 400, "B").iloc[:, 0]
BEFORE, DAY = np.arange(len(TRUE)) < 200, np.arange(len(TRUE)) == 200


def repaired(close, adjusted):
    table = pd.DataFrame({"close": close, "adjusted": adjusted, "dividend": 0.0, "gain": 0.0, "split": 0.0})
    return repair(table, "X", "USD")[0]["adjusted"].pct_change()


@pytest.mark.parametrize(("days", "multiple"), [(BEFORE, 0.9), (BEFORE, 0.5), (BEFORE, 1.5), (DAY, 1.6)])
def test_a_jump_that_the_close_does_not_share_is_removed(days, multiple):
    assert_allclose(repaired(TRUE, TRUE.mask(days, multiple * TRUE)), TRUE.pct_change(), atol=1e-12)


def test_a_spin_off_keeps_its_adjustment():
    assert_allclose(repaired(TRUE.mask(BEFORE, 1.3 * TRUE), TRUE), TRUE.pct_change(), atol=1e-12)
