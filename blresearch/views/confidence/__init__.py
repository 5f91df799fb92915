"""How far each view moves the prior: the rules for Ω and τ, and the blend that applies them."""

from blresearch.views.confidence.base import AnyConfidence, Confidence, EarlyPrior
from blresearch.views.confidence.blend import Blender
from blresearch.views.confidence.fixed import Given, Haesen, HeLitterman, Idzorek, Proportional
from blresearch.views.confidence.forecast_error import ForecastError
from blresearch.views.confidence.tau import RiskyShare, Tau, tau_value
from blresearch.views.confidence.track_record import TrackRecord

__all__ = [
    "AnyConfidence",
    "Blender",
    "Confidence",
    "EarlyPrior",
    "ForecastError",
    "Given",
    "Haesen",
    "HeLitterman",
    "Idzorek",
    "Proportional",
    "RiskyShare",
    "Tau",
    "TrackRecord",
    "tau_value",
]
