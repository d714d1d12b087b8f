"""Choosing among models: cross-validation and subsets of columns."""
