"""The look that every chart shares.

A chart is a plain dict in Plotly's format, as Plotly's own objects take longer to validate than a small
study takes to run. `to_figure` makes the object when someone asks for it.
"""

from collections.abc import Iterable
from colorsys import hls_to_rgb
from typing import Any

Chart = dict[str, Any]

INK, MUTED, GREY, FAINT = "#1c2430", "#5b6675", "#a9b2bf", "#e8ebf0"
BLUE, ORANGE, GREEN, RED = "#1f66c1", "#e07b1a", "#14917a", "#c93c4b"
COLOURS = (
    *(BLUE, ORANGE, GREEN, "#8e55c0", RED, "#45b1e0"),
    *("#a08a12", "#e283b6", "#7a5340", "#7fbf4d", "#25397a", "#f2c14e"),
)
SHADES = [[0.0, "#f1f6fc"], [0.5, "#86b4e6"], [1.0, "#174f99"]]
"""A colour scale, from low to high."""

_FONT = "system-ui, -apple-system, 'Segoe UI', 'Liberation Sans', Arial, sans-serif"
_AXIS = {
    "gridcolor": FAINT,
    "linecolor": GREY,
    "zerolinecolor": GREY,
    "automargin": True,
    "ticklabelstandoff": 4,
}
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;"})


def escape(text: object) -> str:
    """A user's text, such that Plotly reads no tag, entity, formula or template field in it."""
    return str(text).translate(_ENTITIES).replace("%{", "&#37;{")


def colour(position: int) -> str:
    """The colour of the nth series. Past the palette, each hue is a golden angle on from the last."""
    if position < len(COLOURS):
        return COLOURS[position]
    parts = hls_to_rgb(position * 0.381966 % 1, (0.72, 0.36, 0.55)[position % 3], 0.5)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def translucent(hexadecimal: str, opacity: float) -> str:
    """A colour such as "#1f66c1", seen through."""
    red, green, blue = bytes.fromhex(hexadecimal[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    """An axis, with any of Plotly's settings."""
    named = {"title": {"text": title, "standoff": 8, "font": {"size": 12}}} if title else {}
    return _AXIS | named | settings


def chart(
    title: str,
    traces: Iterable[dict[str, Any]],
    x: dict[str, Any] | None = None,
    y: dict[str, Any] | None = None,
    **layout: Any,
) -> Chart:
    """Traces on two axes, in the shared look. Users' text must have been through `escape`."""
    shared = {
        "title": {"text": title, "x": 0.01, "xanchor": "left", "font": {"size": 15, "color": INK}},
        "font": {"family": _FONT, "size": 12, "color": MUTED},
        "colorway": COLOURS,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "height": 380,
        "margin": {"l": 10, "r": 16, "t": 48, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1, "bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "xaxis": x or axis(),
        "yaxis": y or axis(),
    }
    return {"data": list(traces), "layout": shared | layout}


def page_layout(drawn: Chart) -> dict[str, Any]:
    """A chart's layout without its title, as a page gives it a heading that can wrap."""
    layout = {name: setting for name, setting in drawn["layout"].items() if name != "title"}
    return layout | {"margin": layout["margin"] | {"t": 22}}


def to_figure(drawn: Chart) -> Any:
    """A chart as a `plotly.graph_objects.Figure`."""
    from plotly.graph_objects import Figure

    return Figure(drawn["data"], drawn["layout"] | {"template": "none"})
