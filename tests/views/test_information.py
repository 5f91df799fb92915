"""The arithmetic behind the t-statistics of information coefficients."""

import pytest
from scipy import stats

from blresearch.views.information import student_quantile


@pytest.mark.parametrize(("freedom", "tolerance"), [(2, 0.01), (3.5, 1e-3), (10, 1e-5), (200, 1e-7)])
def test_students_quantile(freedom, tolerance):
    assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=tolerance)
