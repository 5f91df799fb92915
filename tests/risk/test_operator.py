"""Each form of the covariance operator, against plain matrix algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk.covariance import DenseCovariance, FactoredCovariance


@given(st.integers(0, 999), st.integers(2, 9), st.integers(1, 5), st.booleans(), st.booleans())
def test_it_does_what_its_matrix_does(seed, assets, factors, singular_factors, factored):
    random = np.random.default_rng(seed)
    exposures, root = random.normal(size=(assets, factors)), random.normal(size=(factors, factors))
    root[:, : int(singular_factors)] = 0
    specific = 10 ** random.uniform(-3, 0, assets)
    matrix = exposures @ root @ root.T @ exposures.T + np.diag(specific)
    risk = (
        FactoredCovariance(exposures, root @ root.T, specific) if factored else DenseCovariance(matrix.copy())
    )
    for values in (random.normal(size=assets), random.normal(size=(assets, 3))):
        assert_allclose(risk @ values, matrix @ values, atol=1e-10)
        assert_allclose(risk.solve(values), np.linalg.solve(matrix, values), rtol=1e-7, atol=1e-8)
        assert_allclose(risk.quadratic(values.T), np.einsum("i...,ij,j...->...", values, matrix, values))
        assert_allclose(risk.solver(specific).solve((matrix + np.diag(specific)) @ values), values, atol=1e-8)
    some = random.permutation(assets)[: assets // 2]
    assert_allclose(risk.variances, matrix.diagonal())
    assert_allclose(risk.subset(some).dense().matrix, matrix[np.ix_(some, some)], atol=1e-10)
    assert_allclose(risk.plus_diagonal(specific).dense().matrix, matrix + np.diag(specific), atol=1e-10)
    portfolio = np.full(assets, 1 / assets)
    wider = risk.extended(portfolio, np.array([2.0]), np.array([0.3]))
    assert wider.variances[-1] == pytest.approx(4 * portfolio @ matrix @ portfolio + 0.3)


def test_a_shared_covariance_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        DenseCovariance(np.eye(2)).matrix[0, 0] = 2


EXPOSURES = pd.DataFrame({"market": [1.2, 0.8, 1.0], "value": [0.5, -1.0, 0.2]}, list("ABC"))
COMMON = pd.DataFrame([[0.01, 0.002], [0.002, 0.03]], ["value", "market"], ["value", "market"])
SPECIFIC = pd.Series({"C": 0.03, "A": 0.05, "B": 0.02})


def test_a_factor_covariance_is_matched_by_label_and_goes_where_a_frame_does():
    factored = bl.FactorCovariance(EXPOSURES, COMMON, SPECIFIC)
    frame = EXPOSURES @ COMMON @ EXPOSURES.T + np.diag(SPECIFIC[EXPOSURES.index])
    assert_allclose(factored.to_frame(), frame)
    one, other = (
        bl.black_litterman(each, {"A": 3, "B": 2, "C": 1}, {"B": 0.08}) for each in (factored, frame)
    )
    assert_allclose(one.mean, other.mean)
    assert_allclose(one.weights("predictive"), other.weights("predictive"))
    assert_allclose(bl.optimize(one.mean, factored), bl.optimize(one.mean, frame), atol=1e-9)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ((EXPOSURES[["market"]], COMMON, SPECIFIC), "differ in 'value'"),
        ((EXPOSURES.mask(EXPOSURES < 0), COMMON, SPECIFIC), "missing or infinite for 'B'"),
        (
            (EXPOSURES, COMMON + 0.1 * (1 - np.eye(2)), SPECIFIC),
            "factor covariance gives some portfolio a negative",
        ),
        ((EXPOSURES, COMMON, SPECIFIC[:2]), "specific variances for 'B'"),
        ((EXPOSURES, COMMON, SPECIFIC - 0.02), "'B' must be above zero"),
        ((EXPOSURES, COMMON, SPECIFIC * 1e4), "percent squared"),
    ],
)
def test_a_faulty_factor_covariance_is_refused(parts, message):
    with pytest.raises(bl.DataError, match=message):
        bl.FactorCovariance(*parts)
