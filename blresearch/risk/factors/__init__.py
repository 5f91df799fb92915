"""The estimation of a factor model: exposures, cross-sectional regressions, and their running sums."""
