"""Portfolio optimisation on bare arrays.

Every objective and risk limit is a search (`frontier`) over one family of quadratic programs (`program`).
Three methods solve those, each handing on what it cannot finish: `simplex` for the default mandate,
`active_set` for any `region`, and the interior-point method in `conic`.
"""
