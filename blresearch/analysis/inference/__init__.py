"""Tests of the differences between strategies, and of their realised risk. See docs/inference.md."""
