"""The quicker forms of a fit's small steps, each against the plain one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import convclf as cc
from convclf.arrays import largest_size
from convclf.design import Block
from convclf.responses import has_two_classes, read_labels


def test_probit_derivatives_in_both_tails():
    margins = np.concatenate([-np.logspace(-3, 2, 400), [0.0], np.logspace(-3, 1.5, 400)])
    for kept in margins, margins[margins > -15]:
        value, slope, curvature, _ = cc.losses.Probit().derivatives(np.ones(len(kept)), kept)
        hazard = np.exp(stats.norm.logpdf(kept) - special.log_ndtr(kept))
        assert_allclose(value, -special.log_ndtr(kept), rtol=1e-12)
        assert_allclose(-slope, hazard, rtol=1e-11)
        assert_allclose(curvature, hazard * (hazard + kept), rtol=1e-7)
    far = cc.losses.Probit().derivatives(np.ones(1), np.array([-1e6]))
    assert 1 - far.curvature[0] == pytest.approx(1e-12, rel=1e-3, abs=0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [1, 24, 25])
def test_gram_matrices_of_every_layout(order, width):
    rng = np.random.default_rng(0)
    values, weights = np.array(rng.normal(size=(4001, width)), order=order)[1:], rng.random(4000)
    block = Block(values)
    for own in np.full(4000, 0.3), weights, np.full(4000, 0.7):
        gram = block.gram(own)
        assert_allclose(gram, np.einsum("i,ij,ik->jk", own, values, values), atol=1e-10)
        gram[:] = 0  # which must not reach the next


@pytest.mark.parametrize(
    "labels", [[1, 0, 1], [-1.5, 2.0, 2.0], [True, False], [2, 2, 0, 1], [0, 1, 1, 7], [5, -3, 9]]
)
def test_labels_without_hashing(labels):
    classes, codes = np.unique(labels, return_inverse=True)
    found = read_labels(np.array(labels), np.ones(len(labels)))
    assert found[0].tolist() == codes.tolist() and found[1].tolist() == classes.tolist()
    assert found[1].dtype == classes.dtype and has_two_classes(labels) == (len(classes) == 2)


@pytest.mark.parametrize("labels", [[np.nan, 0, 1], [0, np.nan, 0], [0, 1, np.nan], [np.nan] * 3])
def test_a_missing_label_is_never_a_class(labels):
    with pytest.raises(ValueError, match="NaN"):
        cc.Logit().fit([[0.0], [1.0], [2.0]], np.array(labels))


def test_largest_size_does_not_hide_nan():
    assert largest_size(np.array([1.0, -3.0, 2.0])) == 3
    assert np.isnan(largest_size(np.array([np.inf, np.nan, 2.0])))
