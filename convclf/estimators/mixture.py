"""The EM steps of scikit-learn's `GaussianMixture`, taken on transposed rows.

Its own steps run along a row's few columns and components, where NumPy is several times slower. The
start, the updates and the stopping rule are its own, so the fit is too, up to rounding.
"""

from typing import Any

import numpy as np
from sklearn.mixture import GaussianMixture

from ..arrays import Array


def fit_density(density: Any, rows: Array) -> None:
    """`density.fit(rows)`, which also takes over, and says why, if the quick steps fail."""
    is_plain = type(density) is GaussianMixture and rows.dtype == np.float64
    if is_plain and (density.covariance_type, density.n_init) == ("full", 1):
        most = density.max_iter
        if isinstance(most, int) and not (density.warm_start or density.verbose):
            density.set_params(max_iter=0).fit(rows).set_params(max_iter=most)
            if _converges(density, np.ascontiguousarray(rows.T)):
                return
    density.fit(rows)


def _converges(mixture: GaussianMixture, columns: Array) -> bool:
    (width, n_rows), bounds = columns.shape, [-np.inf]
    means, roots = mixture.means_.copy(), mixture.precisions_cholesky_
    weights, covariances = mixture.weights_, np.empty_like(roots)
    shares, centred = np.empty((len(means), n_rows)), np.empty_like(columns)
    for number in range(1, mixture.max_iter + 1):
        for share, mean, root in zip(shares, means, roots, strict=True):
            whitened = root.T @ np.subtract(columns, mean[:, None], out=centred)
            np.einsum("ij,ij->j", whitened, whitened, out=share)
        shares *= -0.5
        shares += (np.log(weights) + np.log(roots.diagonal(0, 1, 2)).sum(axis=1))[:, None]
        shares -= (peak := shares.max(axis=0))
        shares /= (total := np.exp(shares, out=shares).sum(axis=0))
        bounds.append(np.mean(peak + np.log(total)) - width / 2 * np.log(2 * np.pi))

        counts = shares.sum(axis=1) + 10 * np.finfo(np.float64).eps
        weights, means = counts / counts.sum(), shares @ columns.T / counts[:, None]
        for code, mean in enumerate(means):
            np.subtract(columns, mean[:, None], out=centred)
            centred *= np.sqrt(shares[code])
            covariances[code] = centred @ centred.T / counts[code]
        covariances += mixture.reg_covar * np.eye(width)
        try:
            roots = np.triu(np.linalg.inv(np.linalg.cholesky(covariances).swapaxes(1, 2)))
        except np.linalg.LinAlgError:
            return False
        if abs(bounds[-1] - bounds[-2]) < mixture.tol:
            mixture.weights_, mixture.means_, mixture.covariances_ = weights, means, covariances
            mixture.precisions_cholesky_, mixture.precisions_ = roots, roots @ roots.swapaxes(1, 2)
            mixture.lower_bound_, mixture.lower_bounds_ = bounds[-1], bounds[1:]
            mixture.converged_, mixture.n_iter_ = True, number
            return True
    return False
