"""Cheap stand-ins for the inverse Hessian of a smooth loss with a ridge.

Which one repays its cost depends on the shape. Sparse columns are nearly orthogonal, so the
diagonal is enough. Dense ones are correlated mostly along a few directions, which a random sketch
finds. A multinomial on few columns gets each class's own block of the Hessian.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ..arrays import Array, add_diagonal, cholesky, solve_factored, solve_semidefinite
from ..design import Block
from ..losses import Multinomial
from ..risks import Risk
from ..scaled import ScaledProblem

Inverse = Callable[[Array], Array]

SKETCH_WIDTH, MOST_BLOCK_COLUMNS = 16, 1000
# Rows with less than this share of a class's mean curvature are left out of its block.
LIGHT_ROW = 0.1


def has_class_blocks(risk: Risk) -> bool:
    n_rows, n_columns = risk.design.shape
    return isinstance(risk.loss, Multinomial) and n_columns <= min(MOST_BLOCK_COLUMNS, n_rows // 2)


class Preconditioners:
    def __init__(self, problem: ScaledProblem) -> None:
        self.risk: Any = problem.risk
        self.ridge = problem.terms.l2

    def at(self, params: Array) -> Inverse:
        """The stand-in at `params`."""
        risk, n_scores = self.risk, self.risk.n_scores
        ridge = self.ridge.reshape(-1, n_scores).mean(axis=1)
        if has_class_blocks(risk):
            grams = self._class_blocks(params)
            by_column = grams.diagonal(axis1=1, axis2=2).mean(axis=0)
            # A rare column may have no curvature among the rows kept.
            solve = _solve_each(grams, ridge + 1e-5 * by_column.mean())
        else:
            by_column = self._diagonal(params).reshape(-1, n_scores).mean(axis=1)
            solve = self._by_column(by_column, ridge)
        has_classes = isinstance(risk.loss, Multinomial)
        by_score = self._over_classes(solve, ridge) if has_classes else solve

        def inverse(vector: Array) -> Array:
            return by_score(vector.reshape(-1, n_scores).T).T.ravel()

        return inverse

    def _diagonal(self, params: Array) -> Array:
        """At the null fit all scaled columns have one curvature, which a few rows can tell."""
        risk, n_rows = self.risk, self.risk.design.shape[0]
        if params[risk.n_scores :].any():
            return risk.hessian_product(params).diagonal()
        few = risk.on_rows(np.arange(0, n_rows, 1 + n_rows // 100))
        return np.full(risk.size, few.hessian_product(params).diagonal().mean())

    def _over_classes(self, solve: Inverse, ridge: Array) -> Inverse:
        """`solve` has a row for every class. A shift common to all of them changes no probability,
        so the curvature that `solve` gives it would be far too high, and it is treated apart."""
        risk = self.risk
        if risk.reference is not None:
            contrasts = np.insert(np.eye(risk.n_scores), risk.reference, -1.0, axis=1)
            return lambda pulls: contrasts @ solve(contrasts.T @ pulls)

        def symmetric(pulls: Array) -> Array:
            shift = pulls.mean(axis=0)
            moves = solve(pulls - shift)
            return moves - moves.mean(axis=0) + shift / (ridge + risk.centred)

        return symmetric

    def _class_blocks(self, params: Array) -> Array:
        risk, coef = self.risk, params.reshape(-1, self.risk.n_scores)
        if risk.reference is not None:
            coef = np.insert(coef, risk.reference, 0.0, axis=1)
        is_even = risk.offset is None and not coef.any()  # so that one block serves every class

        def work(block: Block, target: Array, shares: Array, offset: Any) -> tuple[Array]:
            scores = block.dot(coef) + (0.0 if offset is None else offset)
            probabilities = risk.loss.derivatives(target, scores).curvature.T
            weights = shares * probabilities * (1 - probabilities)
            weights[weights < LIGHT_ROW * weights.mean(axis=1, keepdims=True)] = 0.0
            weights = weights[:1] if is_even else weights
            is_sparse = risk.design.is_sparse
            return (block.gram(weights.T).T if is_sparse else _grams(block, weights),)

        width = 1 if risk.design.is_sparse else risk.design.shape[1]
        return risk.design.reduce(work, risk.target, risk.shares, risk.offset, width=width)[0]

    def _by_column(self, diagonal: Array, ridge: Array) -> Inverse:
        """The columns' correlations at the scale of `diagonal`, inverted by Woodbury's identity."""
        if self.risk.design.is_sparse:
            softness = 1 / (diagonal + ridge + 1e-100)
            return lambda pulls: softness * pulls
        leading, rest = self._correlations
        softness, leading = 1 / (rest * diagonal + ridge + 1e-100), leading * np.sqrt(diagonal)
        softened = leading * softness
        images = solve_semidefinite(add_diagonal(softened @ leading.T, 1.0), softened)
        return lambda pulls: softness * pulls - (pulls @ softened.T) @ images

    @cached_property
    def _correlations(self) -> tuple[Array, float]:
        """L and r, with the Gram matrix near L'L + r I. Scaled columns make its diagonal 1."""
        risk, n_columns = self.risk, self.risk.design.shape[1]

        def times(basis: Array) -> Array:
            def work(block: Block, shares: Array) -> tuple[Array]:
                return (block.transpose_dot(shares[:, None] * block.dot(basis)),)

            return risk.design.reduce(work, risk.shares)[0]

        probes = np.random.default_rng(0).standard_normal((n_columns, SKETCH_WIDTH))
        basis = np.linalg.qr(times(probes))[0]
        image = times(basis)
        # Nystrom's approximation, whose error is of second order in that of `basis`.
        root = cholesky(add_diagonal(basis.T @ image, 1e-9))
        leading = solve_triangular(root, image.T, trans="T")
        values, vectors = np.linalg.eigh(leading @ leading.T)
        rest = max(1 - values.sum() / n_columns, 1e-3)
        kept = np.sqrt(np.maximum(1 - max(values[0], rest) / np.maximum(values, 1e-300), 0.0))
        return (vectors * kept).T @ leading, rest


def _solve_each(grams: Array, added: Array) -> Inverse:
    factors = [cholesky(add_diagonal(gram.astype(float), added)) for gram in grams]
    return lambda pulls: np.array(list(map(solve_factored, cycle(factors), pulls)))


def _grams(block: Block, weights: Array) -> Array:
    """One for each row of `weights`. Single precision is enough for a stand-in."""
    values, grams = block.toarray().astype(np.float32, order="C"), []
    for own in weights:
        rows = np.flatnonzero(own)
        rooted = values.take(rows, axis=0)
        rooted *= np.sqrt(own[rows], dtype=np.float32)[:, None]
        grams.append(rooted.T @ rooted)
    return np.array(grams)
