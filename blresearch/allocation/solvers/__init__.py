"""Portfolio optimisation on bare arrays.

Every objective and limit on volatility picks (`frontier`) from one family of convex programs over a
`feasible_set`. `program` gives each to the first of four methods that takes it, and each method hands on what
it cannot finish: `simplex` for the default mandate, `active_set` for any limits under a dense or small Σ,
`dual` for a large factored Σ or market impact, and the interior-point method in `conic`, which also takes
conditional value at risk. Limits that are not convex are met by `discrete`, a search over such programs.
"""
