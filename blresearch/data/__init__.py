"""The market: one reader for files and frames, the point-in-time panel, and the sources that fill it."""
