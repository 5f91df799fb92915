"""The memo of one date's portfolio, as readers see it. See docs/allocate.md."""
