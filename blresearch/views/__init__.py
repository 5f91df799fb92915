"""Priors, forecasters and confidence rules, and the posterior that blends them."""
