"""What each plot draws, read back from its artists and compared with closed forms."""

import math
import subprocess
import sys
from dataclasses import replace
from io import StringIO
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import convclf as cc

AWKWARD = ["$a$ and $\\frac$", "<script>", "_under\\$score"]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def iris():
    data = load_iris(as_frame=True)
    return data.data, data.target


@pytest.fixture
def noisy():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(150, 3)), columns=AWKWARD)
    return X, X.to_numpy() @ [1.0, -2.0, 0.0] + random.logistic(size=150)


def drawn(ax, name):
    """The points of the artists with this label or gid."""
    found = [a for a in [*ax.lines, *ax.collections] if name in (a.get_label(), a.get_gid())]
    points = np.vstack([a.get_xydata() if a in ax.lines else a.get_offsets() for a in found])
    return np.asarray(points[~np.isnan(points).any(axis=1)])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def rendered(ax):
    """The strings that reach the page."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page := StringIO(), format="svg")
    nodes = ElementTree.fromstring(page.getvalue()).findall(".//{*}text")
    return {(node.text or "").strip() for node in nodes}


def test_matplotlib_loads_late_and_its_absence_names_the_extra():
    code = (
        "import sys, convclf.plots; assert 'matplotlib' not in sys.modules; "
        "sys.modules['matplotlib'] = None; convclf.plots.convergence"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install matplotlib" in result.stderr.splitlines()[-1]


def test_no_axes_means_a_new_figure():
    matplotlib.use("Agg")
    from matplotlib import pyplot

    first, second = (cc.plots.root_iterates(np.sin, cc.roots.bisect(np.sin, 2, 4)) for _ in "ab")
    assert first.figure is not second.figure
    pyplot.close(first.figure), pyplot.close(second.figure)


# Decision boundaries


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_hard_margin_has_its_plane_margins_and_support(ax, origin):
    X = np.array([[0, 0], [1, 2], [3, 2], [4, 4.0]]) + origin
    y = ["a", "a", "b", "b"]
    assert cc.plots.decision_boundary(cc.MaxMargin().fit(X, y), X, y, ax) is ax
    assert drawn(ax, "boundary")[:, 0] - origin == pytest.approx(2, abs=1e-3)
    assert set(np.round(drawn(ax, "margin")[:, 0] - origin, 3)) == {1, 3}
    np.testing.assert_array_equal(drawn(ax, "support vector"), X[1:3])
    np.testing.assert_array_equal(drawn(ax, "b"), X[2:])
    assert legend(ax) == ["a", "b", "margin", "support vector"]


@pytest.mark.parametrize("svm", [cc.SVM(), SVC()])
def test_a_pipelines_margins_are_in_the_users_units(ax, noisy, svm):
    X, y = noisy[0].iloc[:, :2] * [100, 1], noisy[1] > 0
    model = make_pipeline(StandardScaler(), svm).fit(X, y)
    cc.plots.decision_boundary(model, X, y, ax)
    scores = model.decision_function(pd.DataFrame(drawn(ax, "margin"), columns=X.columns))
    assert abs(scores) == pytest.approx(1, abs=0.01)
    np.testing.assert_array_equal(drawn(ax, "support vector"), X.iloc[np.sort(svm.support_)])


def test_borders_of_three_classes_lie_where_the_best_two_tie(ax, iris):
    X, y = iris[0].iloc[:, :2].set_axis(AWKWARD[:2], axis=1), np.take(AWKWARD, iris[1])
    model = cc.LDA().fit(X, y)
    cc.plots.decision_boundary(model, X, y, ax)
    scores = model.decision_function(drawn(ax, "boundary"))
    assert np.diff(np.sort(scores))[:, -1].max() < 0.01
    assert len(set(scores.argmin(axis=1))) == 3
    assert np.unique(ax.images[0].get_array()).tolist() == [0, 1, 2]
    ax.legend()  # a user's own call keeps the names too
    assert set(AWKWARD) <= rendered(ax)


def test_one_against_one_margins_belong_to_a_pair(ax, iris):
    X, y = iris[0].iloc[:, 2:], iris[1]
    model = cc.SVM().fit(X, y)
    scores = drawn(cc.plots.decision_boundary(model, X, y, ax), "margin") @ model.coef_.T
    on_margin = abs(abs(scores + model.intercept_) - 1) < 1e-9
    assert on_margin.any(axis=1).all()
    assert on_margin.any(axis=0).tolist() == [True, False, True]  # 0 and 2 never meet


def test_functions_overlay_as_labelled_lines(ax):
    X = np.array([[-2, -2], [2, 2.0]])
    rules = {
        "labels": lambda points: np.where(np.hypot(*points.T) < 1, "in", "out"),
        "score": lambda points: 1 - np.hypot(*points.T),
        "probability": lambda points: 0.5 ** np.hypot(*points.T),
        "columns": lambda points: np.column_stack([np.hypot(*points.T), np.ones(len(points))]),
    }
    for name, rule in rules.items():
        cc.plots.decision_boundary(rule, X, ax=ax, line_only=True, label=name)
        assert np.hypot(*drawn(ax, name).T) == pytest.approx(1, abs=1e-3)
    assert legend(ax) == list(rules) and not ax.images and not ax.collections
    assert len({line.get_color() for line in ax.lines}) == 4


def test_a_factor_is_an_axis_of_levels(ax, noisy):
    X = pd.DataFrame({"x": noisy[0].iloc[:, 1], "group": np.tile(["u", "v"], 75)})
    model = cc.Logit().fit(X, y := noisy[1] + (X.group == "v") > 0)
    line = drawn(cc.plots.decision_boundary(model, X, y, ax), "boundary")
    slope, shift = model.coef_[0]
    for level in 0, 1:
        crossing = -(model.intercept_[0] + level * shift) / slope
        assert line[abs(line[:, 1] - level) < 0.4, 0] == pytest.approx(crossing, abs=1e-3)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["u", "v"]


def test_a_rule_that_never_changes_has_no_line(ax):
    cc.plots.decision_boundary(lambda points: points[:, 0] > 9, np.eye(2), [False, False], ax)
    assert len(drawn(ax, "boundary")) == 0 and len(drawn(ax, "False")) == 2


def test_boundaries_refuse_what_they_cannot_draw(ax, iris):
    X, y = iris
    with pytest.raises(ValueError, match="two columns"):
        cc.plots.decision_boundary(cc.LDA().fit(X, y), X, y, ax)
    with pytest.raises(ValueError, match="predicts numbers"):
        cc.plots.decision_boundary(cc.LeastSquares().fit(X.iloc[:, :2], y), X.iloc[:, :2], y, ax)


# Separation


def test_a_tiny_gap_is_wide_on_the_page(ax):
    X, y = load_breast_cancer(return_X_y=True)
    separation = cc.check_separation(X, y)
    cc.plots.separating_direction(separation, X, y, ax)
    scores = X @ separation.direction + separation.intercept
    assert drawn(ax, "1")[:, 0] == pytest.approx(scores[y == 1])
    ends = scores[y == 0].max(), scores[y == 1].min()
    assert np.ptp(ends) < 0.01 * np.ptp(scores)
    ax.autoscale_view()
    assert np.ptp(ax.transData.transform([[end, 0] for end in ends])[:, 0]) > ax.bbox.width / 10


def test_tied_rows_lie_at_zero_and_a_factor_is_found_by_name(ax):
    X = pd.DataFrame({"group": ["u"] * 7 + ["v"] * 4})
    y = [0] * 4 + [1] * 7
    with pytest.raises(cc.SeparationError) as caught:
        cc.Logit().fit(X, y)
    cc.plots.separating_direction(caught.value.separation, X, y, ax)
    assert drawn(ax, "1")[:, 0].tolist() == [0] * 3 + [1] * 4
    assert "group[v]" in ax.get_title() and "7 of 11 rows" in ax.get_title() and not ax.texts


def test_only_the_separated_class_has_a_gap(ax, iris):
    X, y = iris[0], np.take(AWKWARD, iris[1])
    cc.plots.separating_direction(cc.check_separation(X, y), X, y, ax)
    assert [round(text.xy[1]) for text in ax.texts] == [0]
    assert set(AWKWARD) <= rendered(ax)


def test_ordered_levels_have_a_gap_at_each_cut_in_the_order_of_the_loss(ax):
    X, order = np.array([[1.0], [2], [4], [5], [8], [9]]), ["low", "mid", "high"]
    y = np.repeat(order, 2)
    separation = cc.check_separation(X, y, cc.losses.Ordinal(order=order))
    cc.plots.separating_direction(separation, X, y, ax)
    assert texts(ax) == ["gap 2", "gap 3"] and legend(ax) == order


def test_separation_refuses_other_data(ax, iris):
    X, y = iris
    with pytest.raises(ValueError, match="not separated"):
        cc.plots.separating_direction(cc.check_separation(X, y == 1), X, y == 1, ax)
    with pytest.raises(ValueError, match="does not supply"):
        cc.plots.separating_direction(cc.check_separation(X, y), X.iloc[:, :1], y, ax)
    with pytest.raises(ValueError, match="2 classes"):
        cc.plots.separating_direction(cc.check_separation(X, y), X, y == 0, ax)


# Paths


@pytest.fixture
def path(noisy):
    problem = cc.Problem(noisy[0], noisy[1] > 0, cc.losses.Logistic(), cc.Lasso(1))
    return problem.path([0.01, 1, 0, 0.1])


def test_each_name_points_at_its_own_line(ax, path):
    assert path.plot(ax, scale=[1, 2, 3]) is ax
    order, scaled = np.argsort(-path.lams), path.coefs * [1, 2, 3]
    expected = [np.column_stack([path.lams[order], scaled[order, j]]) for j in (1, 0, 2)]
    np.testing.assert_allclose(drawn(ax, "coefficient"), np.vstack(expected))
    assert {text.xy[1]: "script" in text.get_text() for text in ax.texts} == {
        scaled[2, j]: j == 1 for j in range(3)
    }
    assert set(AWKWARD) <= rendered(ax) and ax.xaxis_inverted()
    top = ax.child_axes[0]
    assert [text.get_text() for text in top.get_xticklabels()] == list(
        map(str, path.n_nonzero[order])
    )
    assert top.transData.transform((0.1, 0))[0] == pytest.approx(
        ax.transData.transform((0.1, 0))[0]
    )


def test_names_among_20000_columns_neither_collide_nor_leave_the_axes(ax):
    X = np.random.default_rng(1).normal(size=(40, 20_000))
    path = cc.Problem(X, np.arange(40) % 2, cc.losses.Logistic(), cc.Lasso(1)).path(
        [0.2, 0.05, 0.01]
    )
    path.plot(ax)
    sizes = abs(path.coefs).max(axis=0)
    assert set(texts(ax)) == {f"column {j}" for j in np.argsort(sizes)[-20:]}
    rest = np.count_nonzero(sizes) - 20
    assert legend(ax) == [f"{rest} more"] and len(ax.collections[0].get_paths()) == rest
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.p0) and ax.bbox.contains(*box.p1) for box in boxes)


def test_a_path_of_several_classes(ax, iris):
    path = cc.Problem(*iris, cc.losses.Multinomial(), cc.Ridge(1)).path([1, 0.1])
    assert legend(path.plot(ax)) == ["0", "1", "2"] and len(ax.texts) == 12
    ax.clear()
    ends = {text.get_text(): text.xy[1] for text in path.plot(ax, of_class=2).texts}
    assert ends == dict(zip(path.names, path.coefs[1, :, 2], strict=True))
    with pytest.raises(ValueError, match="one of 0, 1, 2"):
        path.plot(ax, of_class=7)


@pytest.mark.parametrize(("lams", "count"), [([5.0, 9.0], 0), ([0.1], 2), ([0.0], 3)])
def test_empty_and_single_paths(ax, noisy, lams, count):
    cc.Problem(noisy[0], noisy[1] > 0, cc.losses.Logistic(), cc.Lasso(1)).path(lams).plot(ax)
    assert len(rendered(ax) & set(AWKWARD)) == count


# Solvers, discriminants and roots


def test_convergence_is_the_distance_from_the_best_objective(ax, noisy):
    newton = cc.Problem(noisy[0], noisy[1] > 0, cc.losses.Logistic(), cc.Ridge(0.1)).solve("newton")
    end_only = replace(newton, history=(), seconds=2.0, objective=1.001 * newton.objective)
    cc.plots.convergence({"newton": newton, "end": end_only}, ax)
    seconds, objectives = np.array(newton.history).T
    expected = np.column_stack([seconds, objectives / newton.objective - 1])
    np.testing.assert_allclose(drawn(ax, "newton")[:-1], expected, atol=1e-15)
    np.testing.assert_allclose(drawn(ax, "end"), [[2, 1e-3]])
    with pytest.raises(TypeError, match="Solution"):
        cc.plots.convergence([], ax)


def test_an_uncertified_run_says_so(ax, noisy):
    problem = cc.Problem(noisy[0], noisy[1] > 0, cc.losses.Logistic(), cc.Ridge(0.1))
    with pytest.raises(cc.ConvergenceError) as caught:
        problem.solve("newton", max_iter=1)
    cc.plots.convergence([caught.value.solution, problem.solve("newton")], ax)
    assert legend(ax) == ["newton (uncertified)", "newton"]


def test_discriminant_coordinates_sphere_the_classes(ax, iris):
    model = make_pipeline(StandardScaler(), cc.LDA()).fit(*iris)
    cc.plots.discriminant_coordinates(model, *iris, ax)
    clouds = [drawn(ax, name) for name in "012"]
    np.testing.assert_allclose(sum(np.cov(cloud.T) for cloud in clouds) / 3, np.eye(2), atol=1e-8)
    np.testing.assert_allclose(drawn(ax, "means"), [cloud.mean(axis=0) for cloud in clouds])
    assert "99.1%" in ax.get_xlabel()
    with pytest.raises(ValueError, match="2 coordinate"):
        cc.plots.discriminant_coordinates(model, *iris, ax, coordinates=(1, 3))


def test_one_coordinate_is_a_histogram_a_class(ax, iris):
    X, y = iris[0], iris[1] == 0
    cc.plots.discriminant_coordinates(cc.LDA().fit(X, y), X, y, ax)
    rest, setosa = (patch.get_data().values for patch in ax.patches)
    assert (rest.sum(), setosa.sum(), rest @ setosa) == (100, 50, 0)


def test_bisection_shows_its_brackets(ax):
    cc.plots.root_iterates(lambda x: x - 0.3, cc.roots.bisect(lambda x: x - 0.3, 0, 1), ax)
    (bars,) = (each for each in ax.collections if each.get_label() == "brackets")
    assert [bar[:, 0].tolist() for bar in bars.get_segments()[:3]] == [
        [0, 1],
        [0, 0.5],
        [0.25, 0.5],
    ]
    np.testing.assert_allclose(drawn(ax, "iterates")[:2], [[0.5, 0.2], [0.25, -0.05]])
    assert "tangents" not in legend(ax)


def test_only_undamped_steps_are_tangents(ax):
    root = cc.roots.newton(math.atan, 2, lambda x: 1 / (1 + x * x))
    cc.plots.root_iterates(math.atan, root, ax)
    start = root.history[1]
    expected = [[start, math.atan(start)], [start - math.atan(start) * (1 + start**2), 0]]
    np.testing.assert_allclose(drawn(ax, "tangents")[:2], expected)


def test_the_graph_stops_at_the_edge_of_the_domain(ax):
    cc.plots.root_iterates(math.log, cc.roots.newton(math.log, 0.01), ax)
    assert ax.get_xlim()[0] < 0 < drawn(ax, "f")[:, 0].min()


def test_a_system_shows_its_zero_curves_or_its_residuals(ax):
    def f(point):
        return np.array([point @ point - 2, point[0] - point[1]])

    root = cc.roots.newton(f, [3.0, 0.5])
    cc.plots.root_iterates(f, root, ax)
    np.testing.assert_array_equal(drawn(ax, "iterates"), root.history)
    circle = ax.collections[0].get_paths()[0].vertices
    assert np.hypot(*circle.T) == pytest.approx(2**0.5, abs=1e-3)
    ax.clear()
    cc.plots.root_iterates(f, root, ax, residuals=True, label="run")
    assert drawn(ax, "run")[0, 1] == 7.25 and 0 < drawn(ax, "run")[-1, 1] < 1e-14


# Coefficients and effects


def intervals(ax):
    return np.array([bar[:, 0] for each in ax.collections for bar in each.get_segments()])


def test_a_two_by_two_table_has_woolfs_interval(ax):
    X, y = np.repeat([[0], [1]], 12, axis=0), np.repeat([1, 0, 1, 0], [3, 9, 8, 4])
    cc.plots.coefficients(cc.Logit().fit(X, y).summary(level=0.9), ax)
    reach = 1.644854 * math.sqrt(1 / 3 + 1 / 9 + 1 / 8 + 1 / 4)
    np.testing.assert_allclose(drawn(ax, "estimates"), [[math.log(6), 0]], rtol=1e-6)
    np.testing.assert_allclose(intervals(ax), [math.log(6) + np.array([-reach, reach])], rtol=1e-5)
    assert "90%" in ax.get_xlabel()


def test_infinite_and_aliased_coefficients_are_named(ax):
    X = pd.DataFrame({"x": [0] * 7 + [1] * 4, "one": 1})
    with pytest.warns(cc.AliasedColumnsWarning):
        model = cc.Logit(on_separation="limit").fit(X, [0] * 4 + [1] * 7)
    cc.plots.coefficients(model, ax, intercept=True)
    assert {text.get_text(): text.xy[1] for text in ax.texts} == {"+inf": 1, "aliased": 2}
    np.testing.assert_allclose(drawn(ax, "estimates"), [[math.log(3 / 4), 0]], rtol=1e-6)
    assert intervals(ax).max() < drawn(ax, "infinite")[0, 0] < ax.get_xlim()[1]


@pytest.mark.parametrize("model", [cc.Logit(cc.Lasso(0.1)), cc.SVM(cc.Lasso(0.1))])
def test_penalised_coefficients_have_no_intervals(ax, noisy, model):
    cc.plots.coefficients(model.fit(noisy[0], noisy[1] > 0), ax, scale={"<script>": 10})
    assert drawn(ax, "estimates")[:, 0] == pytest.approx(model.coef_[0, :2] * [1, 10])
    assert drawn(ax, "zeros").tolist() == [[0, 2]] and not len(intervals(ax))
    assert set(AWKWARD) <= rendered(ax)
    ax.clear()
    cc.plots.coefficients(model, ax, max_terms=1)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["<script>"]
    assert ax.get_ylabel() == "the 1 largest of 3 terms"


def test_an_ordered_fit_has_slopes_and_an_effect_on_each_level(ax, noisy):
    model = cc.OrderedLogit().fit(noisy[0], np.digitize(noisy[1], [-1, 1]))
    assert drawn(cc.plots.coefficients(model, ax), "estimates")[:, 0] == pytest.approx(
        model.coef_.ravel()
    )
    ax.clear()
    cc.plots.marginal_effects(effects := model.marginal_effects(noisy[0]), ax)
    points = np.stack([drawn(ax, name) for name in "012"])
    assert points[..., 0].sum(axis=0) == pytest.approx(0, abs=1e-12)  # probabilities sum to 1
    assert (points[..., 1].round() == [0, 1, 2]).all() and len(set(points[..., 1].ravel())) == 9
    np.testing.assert_allclose(intervals(ax), effects[["lower", "upper"]])


# Cross-validation

tuned = pytest.mark.filterwarnings("ignore:.*(edge of the grid|candidates failed)")


@tuned
def test_the_curve_has_its_bars_and_both_rules(ax, noisy):
    grid = {"penalty__lam": [0.001, 0.01, 0.03, 0.3]}
    model = cc.CrossValidated(cc.Logit(cc.Ridge(1)), grid, cv=3, rule="1se")
    assert model.fit(noisy[0], noisy[1] > 0).plot(ax) is ax
    lam, mean, se = model.curve_.sort_values("penalty__lam").to_numpy().T
    np.testing.assert_array_equal(drawn(ax, "curve").T, [lam, mean])
    bars = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(bars[..., 1].T, [mean - se, mean + se])
    limit = (mean + se)[mean.argmin()]
    assert drawn(ax, "threshold")[:, 1] == pytest.approx(limit)
    assert drawn(ax, "min")[0, 0] == lam[mean.argmin()]
    assert drawn(ax, "1se")[0, 0] == lam[mean <= limit].max()
    assert ["chosen" in text for text in legend(ax)] == [False, True]
    assert ax.get_xscale() == "log" and ax.xaxis_inverted()
    ax.clear()
    assert not len(intervals(cc.plots.coefficients(model, ax)))


@tuned
def test_a_second_parameter_gives_a_curve_for_each_value(ax, noisy):
    grid = {"standardize": [True, False], "penalty__lam": [0.1, 0.2, 0.3]}
    model = cc.CrossValidated(cc.Logit(cc.Ridge(1)), grid, cv=2).fit(noisy[0], noisy[1] > 0)
    rows = model.curve_.query("standardize").sort_values("penalty__lam")
    curve = drawn(cc.plots.cross_validation(model, ax), "standardize = True")
    np.testing.assert_array_equal(curve, rows[["penalty__lam", "mean"]])
    ax.clear()
    cc.plots.cross_validation(model, ax, along="standardize")
    assert {text.get_text() for text in ax.get_xticklabels()} == {"True", "False"}
    assert len(drawn(ax, "lam = 0.2")) == 2


@tuned
def test_a_failed_candidate_is_a_cross_above_its_name(ax, iris):
    model = cc.CrossValidated(cc.Logit(), {"penalty": [None, cc.Ridge(0.1)]}, cv=2)
    model.fit(iris[0], iris[1] == 0).plot(ax)
    names = [text.get_text() for text in ax.get_xticklabels()]
    assert drawn(ax, "failed")[:, 0].tolist() == [names.index("None")]
    assert drawn(ax, "curve").tolist() == [[names.index("Ridge(lam=0.1)"), model.best_loss_]]
