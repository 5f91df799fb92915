"""Components: frozen values whose fields are their constructor, TOML table, grid path and identity."""

from blresearch.core.components.declare import component, role
from blresearch.core.components.fields import AssetValues, Day, FilePath, NonNegative, Positive, Share
from blresearch.core.components.identity import describe, fields_of, is_component, key, label

__all__ = [
    "AssetValues",
    "Day",
    "FilePath",
    "NonNegative",
    "Positive",
    "Share",
    "component",
    "describe",
    "fields_of",
    "is_component",
    "key",
    "label",
    "role",
]
