"""Variants that show what each model adds to an ensemble."""

from blresearch.components.grids import replace
from blresearch.errors import ConfigError
from blresearch.strategies.base import Strategy
from blresearch.strategies.black_litterman import BlackLitterman
from blresearch.strategies.plug_in import MeanVariance
from blresearch.views.forecasts.calling import model_names


def ablate(name: str, strategy: Strategy) -> dict[str, Strategy]:
    """The strategy, then "<name> without <model>" and "<name> only <model>" for each of its models.

    With two models or fewer, the "only" variants would repeat others, and are left out.
    """
    models = strategy.view_models()
    if not isinstance(strategy.core(), BlackLitterman | MeanVariance) or not models:
        raise ConfigError(f"Strategy {name!r} has no views or forecasts to leave out.")
    setting = "views" if isinstance(strategy.core(), BlackLitterman) else "forecasts"
    setting = setting if strategy.core() is strategy else f"strategy.{setting}"
    labels = model_names(models)
    subsets = {f"without {label}": models[:at] + models[at + 1 :] for at, label in enumerate(labels)}
    if len(models) > 2:
        subsets |= {f"only {label}": [model] for label, model in zip(labels, models, strict=True)}
    return {name: strategy} | {
        f"{name} {suffix}": replace(strategy, {setting: subset}) for suffix, subset in subsets.items()
    }
