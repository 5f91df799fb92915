"""Entropy pooling: scenarios reweighted, as little as possible, so that views hold."""
