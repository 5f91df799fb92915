"""Variants that show what each model adds to an ensemble."""

from blresearch.core.errors import ConfigError
from blresearch.strategies.base import Strategy
from blresearch.strategies.policy import as_strategy
from blresearch.views.forecasts.calling import model_names


def ablate(name: str, strategy: Strategy) -> dict[str, Strategy]:
    """A strategy, and its variants without each model and with each model alone.

    Parameters
    ----------
    name
        The strategy's name. The variants are "<name> without <model>" and "<name> only <model>". With two
        models or fewer, the "only" variants would repeat others, and are left out.
    strategy
        A strategy with views or forecasts.

    Examples
    --------
    >>> import blresearch as bl
    >>> list(bl.ablate("bl", bl.BlackLitterman(views=[bl.Momentum(), bl.Reversal()])))
    ['bl', 'bl without Momentum', 'bl without Reversal']
    """
    models = as_strategy(strategy).view_models()
    if not models:
        raise ConfigError(f"Strategy {name!r} has no views or forecasts to leave out.")
    labels = model_names(models)
    subsets = {f"without {label}": models[:at] + models[at + 1 :] for at, label in enumerate(labels)}
    if len(models) > 2:
        subsets |= {f"only {label}": [model] for label, model in zip(labels, models, strict=True)}
    return {name: strategy} | {
        f"{name} {suffix}": strategy.with_models(subset) for suffix, subset in subsets.items()
    }
