"""The loadings of a factor model whose factor covariance is singular, or indefinite by rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blresearch.risk.covariance import FactoredCovariance


@pytest.mark.parametrize(("rank", "decimals"), [(8, 16), (5, 16), (0, 16), (5, 7)])
def test_loadings_give_the_nearest_positive_covariance(rank, decimals):
    mixes = np.random.default_rng(1).normal(0, 0.1, (8, rank))
    factors = (mixes @ mixes.T).round(decimals)
    values, vectors = np.linalg.eigh(factors)
    loadings = FactoredCovariance(np.eye(8), factors, np.ones(8)).loadings
    assert_allclose(loadings @ loadings.T, vectors * values.clip(0) @ vectors.T, rtol=0, atol=1e-13)
