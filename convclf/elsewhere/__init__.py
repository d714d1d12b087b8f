"""Training data on Dask's workers or on a device.

One survey of the rows yields an `Inputs` that holds a sample, with every class and level in it. The
ordinary readers learn classes and columns from that, and its `whole` then puts all the rows in the
sample's place. Estimators that can work so call `gather` here; `Inputs.gather` refuses such data.
"""

from typing import Any

from ..design.remote import refuse_on_dask
from ..inputs import Inputs
from ..losses import Hinge, Loss, SquaredHinge
from ..namespaces import is_dask, is_on_device, to_host


def gather(X: Any, *data: Any, devices: bool = True, **options: Any) -> Inputs:
    """As `Inputs.gather`. `devices` says whether the caller can keep X on one."""
    if is_dask(X):
        from .dask_survey import survey_dask

        return survey_dask(X, *data, **options)
    if devices and is_on_device(X):
        from .device_survey import survey_device

        return survey_device(X, *data, **options)
    return Inputs.gather(X, *map(to_host, data), **options)


def check_loss(X: Any, loss: Loss) -> None:
    """Before the survey, which may be long."""
    if is_dask(X) and isinstance(loss, Hinge | SquaredHinge):
        refuse_on_dask("The soft margin", "Use MaxMargin, or Logit with a penalty.")
