"""Where a rising function that is made of straight pieces crosses zero."""

from collections.abc import Callable

_STRIDE = 100.0
_Sample = tuple[float, float]


def crossing(excess: Callable[[float], float], guess: float, top: float, close: float = 1e-12) -> float:
    """The point in [0, top] where `excess` is zero: `top` if it stays below, and 0 if it stays above.

    `excess` is of order 1, and its last call is at the point returned. A secant through two points of one
    piece lands exactly, so this takes about half the calls of Brent's method, and needs no bracket.
    """
    below: list[_Sample] = []
    above: list[_Sample] = []
    point, last, widths = min(guess, top), (0.0, -1.0), [float("inf")] * 4
    while True:
        value = excess(point)
        if abs(value) <= close or point == (top if value < 0 else 0):
            return point
        (below if value < 0 else above).append((point, value))
        low, high = below[-1][0] if below else 0.0, above[-1][0] if above else top
        if below and above and high - low <= 1e-14 * high + 1e-30:
            excess(low)
            return low
        secants = [
            _secant(*pair) for pair in ([last, (point, value)], above[-2:], below[-2:]) if len(pair) == 2
        ]
        # Beside a flat piece, a secant creeps along it.
        margin = 1e-3 * (high - low) if value == last[1] or abs(value / last[1] - 1) < 1e-3 else 0.0
        inside = [each for each in secants if low + margin < each < high - margin]
        last = (point, value)
        if not above:
            reach = _STRIDE ** len(below) * low or top / _STRIDE
            point = min([*inside[:1], reach, top] if len(below) < 12 else [reach, top])
        elif not below:
            point = inside[0] if inside and len(above) < 12 else 0.0
        else:
            widths.append(high - low)
            halved = widths[-1] < widths[-5] / 2
            point = inside[0] if inside and halved else (low * high) ** 0.5 or high / _STRIDE


def _secant(first: _Sample, second: _Sample) -> float:
    rise = second[1] - first[1]
    return second[0] - second[1] * (second[0] - first[0]) / rise if rise else -1.0
