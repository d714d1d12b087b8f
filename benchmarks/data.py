"""Simulated inputs, and the public data sets in the folder that CONVCLF_DATA names."""

import os
from pathlib import Path

import numpy as np


class MissingInput(Exception):
    """A data set or an outside peer is not installed, so the workload is skipped."""


def public_file(name: str) -> Path:
    if "CONVCLF_DATA" not in os.environ:
        raise MissingInput("set CONVCLF_DATA")
    return Path(os.environ["CONVCLF_DATA"]) / name


def correlated(rng, n_rows, n_columns, raw_units=False):
    """Gaussian columns with pairwise correlation 0.5, and a function giving random true scores."""
    X = rng.standard_normal((int(n_rows), n_columns))
    X += rng.standard_normal((len(X), 1))
    X *= 0.5**0.5
    scale, shift = np.ones(n_columns), np.zeros(n_columns)
    if raw_units:
        scale, shift = np.exp(rng.normal(0, 1.5, n_columns)), rng.normal(0, 3, n_columns)
        X += shift
        X *= scale

    def scores(*shape):
        coef = rng.standard_normal((n_columns, *shape)) * 2 / n_columns**0.5
        return X @ (coef.T / scale).T - shift @ coef

    return X, scores


def logit_data(seed, n_rows, n_columns, raw_units=False):
    rng = np.random.default_rng(seed)
    X, scores = correlated(rng, n_rows, n_columns, raw_units)
    return X, (scores() + rng.logistic(size=len(X)) > 0).astype(int)


def multiclass_data(seed, n_rows, n_columns, n_classes):
    rng = np.random.default_rng(seed)
    X, scores = correlated(rng, n_rows, n_columns)
    return X, (scores(n_classes) + rng.gumbel(size=(len(X), n_classes))).argmax(axis=1)


def separable_data(seed, n_rows, n_columns):
    X, scores = correlated(np.random.default_rng(seed), n_rows, n_columns)
    return X, (scores() > 0).astype(int)


def shape_of(X) -> str:
    return f"{X.shape[0]:,} x {X.shape[1]:,}"
