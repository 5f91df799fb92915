"""Portfolio optimisation on bare arrays.

Every objective and limit on volatility picks (`frontier`) from one family of programs (`program`).
Four methods solve those, each handing on what it cannot finish: `simplex` for the default mandate,
`active_set` for any `region` under a dense or small Σ, `dual` for a large factored Σ or market impact, and
the interior-point method in `conic`. `tail` adds conditional value at risk.
"""
