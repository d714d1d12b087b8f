"""The same penalty's strength, as other libraries and the textbooks state it."""

from typing import Any

import numpy as np

from .columns import listing
from .losses import Loss, Squared
from .parameters import check_number

CONVENTIONS = "convclf", "glmnet", "scikit-learn", "statsmodels", "statsmodels-glm", "textbook"


def convert_lambda(
    value: Any,
    to: str = "convclf",
    source: str = "convclf",
    *,
    n: float | None = None,
    q: float | None = None,
    loss: Loss | None = None,
    standardize: bool = False,
    y_sd: float | None = None,
) -> Any:
    """Restate a strength, or an array of them, from the convention `source` in the convention `to`.

    Parameters
    ----------
    value : float or array-like
        The strengths, each at least 0.
    to, source : str, default "convclf"
        - "convclf": a penalty's `lam`.
        - "glmnet": `lambda`.
        - "scikit-learn": `C`, whose inverse is the `alpha` of a `LogisticRegression` that has one.
          For least squares, the `alpha` of `Lasso` (q = 1) or `Ridge` (q = 2).
        - "statsmodels": `alpha` in `fit_regularized` of `Logit` and `Probit`, or of `OLS`.
        - "statsmodels-glm": `alpha` in `GLM.fit_regularized`.
        - "textbook": L in RSS + L sum |b|^q, with the deviance for RSS in a likelihood.
    n : float, optional
        The number of rows, or their total weight.
    q : float, optional
        The penalty's power: 1 for the lasso and 2 for ridge.
    loss : Loss, optional
        `convclf.losses.Squared()` for least squares. The default is a classifier's.
    standardize : bool, default False
        Allow for the textbook's standard deviations, which divide by n - 1.
    y_sd : float, optional
        For glmnet's Gaussian ridge, the weighted root mean square of y less any offset: about its
        weighted mean if the model has an intercept, and about zero if not.

    Returns
    -------
    float or ndarray
        The strengths in the convention `to`.
    """
    if not (loss is None or isinstance(loss, Loss)):
        raise TypeError(f"loss must be such as convclf.losses.Squared(), but it is {loss!r}.")
    values, is_squared = np.asarray(value, dtype=float), isinstance(loss, Squared)
    if not (values >= 0).all():
        raise ValueError(f"A penalty's strength must be at least 0, but it is {value!r}.")

    def rule(name: str) -> tuple[float, float]:
        """The strength there is (factor * lam) ** power."""

        def need(label: str, given: Any, meaning: str) -> float:
            if given is None:
                raise ValueError(f"Converting for {name} needs {label}=, {meaning}.")
            return check_number(label, given, strict=True)

        def rows() -> float:
            return need("n", n, "the number of rows, or their total weight")

        def power() -> float:
            return need("q", q, "the penalty's power: 1 for the lasso and 2 for ridge")

        if name not in CONVENTIONS:
            raise ValueError(f"There is no convention {name!r}. Use {listing(CONVENTIONS)}.")
        if name == "textbook":
            shrinkage = (1 - 1 / rows()) ** (power() / 2) if standardize else 1.0
            return 2 * rows() / power() * shrinkage, 1.0
        if name != "convclf" and q not in (None, 1, 2):
            raise ValueError(f"{name} has only the lasso and ridge, so q must be 1 or 2, not {q}.")
        if name == "glmnet" and is_squared and power() == 2:
            meaning = (
                "the scale by which it divides y: the root mean square of y less any offset, about "
                "its mean if there is an intercept"
            )
            return need("y_sd", y_sd, meaning), 1.0
        if name == "scikit-learn":
            return (rows() if power() == 2 else 1.0, 1.0) if is_squared else (rows(), -1.0)
        if name == "statsmodels" and not is_squared:
            if q == 2:
                raise ValueError("statsmodels' Logit has no ridge. Use 'statsmodels-glm'.")
            return rows(), 1.0
        return 1.0, 1.0

    (factor, exponent), (new_factor, new_exponent) = rule(source), rule(to)
    with np.errstate(divide="ignore"):  # no penalty is an infinite C
        result = (values**exponent * (new_factor / factor)) ** new_exponent
    return result if values.ndim else float(result)
