"""Requests that cannot fit, fits in several threads, refits that fail, and names that bite."""

import inspect
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from html.parser import HTMLParser
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from catalogue import ESTIMATORS, every_estimator, outputs, sample_for
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import ThreadpoolController, threadpool_limits

import convclf as cc

pytestmark = pytest.mark.filterwarnings("ignore::convclf.TuningWarning")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_requests_that_cannot_fit_are_refused_with_an_alternative():
    # Each thread reserves address space, which the cap would count.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    script = Path(__file__).with_name("oversized.py")
    printed = subprocess.check_output([sys.executable, script], env=environment, timeout=300)
    *outcomes, control = json.loads(printed)
    assert control["error"] == "MemoryError" and len(outcomes) > 40
    for each in outcomes:
        assert each["error"] == "ValueError" and each["remedy"] in each["text"], each


@pytest.fixture
def blas_threads():
    """Reads BLAS's threads, which are set to 3. Python's own change over very often meanwhile."""
    blas, interval = ThreadpoolController().select(user_api="blas"), sys.getswitchinterval()
    with blas.limit(limits=3):
        sys.setswitchinterval(1e-4)
        yield lambda: [library["num_threads"] for library in blas.info()]
        sys.setswitchinterval(interval)


def at_once(work, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))


def test_fits_in_several_threads_are_right_and_leave_blas_as_it_was(blas_threads):
    jobs = [(model, *sample_for(model, seed)) for model in ESTIMATORS.values() for seed in (0, 1)]
    # These spread over threads of their own, or call code that also sets BLAS's.
    large = cc.Logit(), cc.Logit(cc.Lasso(0.01)), cc.QDA(), cc.PLS(), cc.KNN()
    jobs += [(model, *sample_for(model, 0, 20_000, 20)) for model in large]
    mixture = cc.DensityClassifier(GaussianMixture(2, random_state=0))
    jobs += [(mixture, *sample_for(mixture, seed)) for seed in range(2)]

    def work(job):
        model, X, y = job
        return outputs(clone(model).fit(X, y), X[:300])

    before = blas_threads()
    for together, alone in zip(at_once(work, jobs), map(work, jobs), strict=True):
        assert_allclose(together, alone, rtol=1e-9, atol=1e-12)
    assert blas_threads() == before and 3 in before


def test_one_model_predicts_in_several_threads(blas_threads):
    """With so many neighbours the search is scikit-learn's, which sets BLAS's threads itself."""
    X = np.random.default_rng(0).random((3000, 30))
    model, before = cc.KNN(100).fit(X, np.arange(3000) % 2), blas_threads()
    # The later calls are the longer, and so would be the last to restore what they found.
    found = at_once(model.predict_proba, np.split(X[:1000], [100, 300, 600]))
    assert blas_threads() == before
    assert_array_equal(np.vstack(found), model.predict_proba(X[:1000]))


def test_fits_that_fail_in_several_threads_leave_blas_as_it_was(blas_threads):
    X, y = sample_for(cc.MaxMargin())

    def work(model):
        with pytest.raises(cc.SeparationError):
            model.fit(X, y)

    before = blas_threads()
    at_once(work, [cc.Logit() for _ in range(8)])
    assert blas_threads() == before


def test_searches_in_several_threads_leave_the_warnings_as_they_were(blas_threads):
    model, before = ESTIMATORS["CrossValidated"], list(warnings.filters)
    at_once(lambda seed: clone(model).fit(*sample_for(model, seed)), range(16))
    assert warnings.filters == before


def state(model):
    return {name: pickle.dumps(value) for name, value in vars(model).items()}


@every_estimator
def test_a_refit_that_fails_changes_nothing(model):
    """It is stopped at points spread over the whole fit, as Ctrl-C or a lack of memory might."""
    X, y = sample_for(model)
    other_X, other_y = sample_for(model, 1, 100, 5, 2)
    other_X, other_y = pd.DataFrame(other_X).add_prefix("x"), other_y + 5
    fitted = clone(model).fit(X, y)
    before, expected = state(fitted), outputs(fitted, X)

    def refit(target, last_call):
        calls = []

        def watch(frame, event, _):
            # A context manager that is stopped on its way in or out cannot clean up.
            is_plain = not frame.f_code.co_flags & inspect.CO_GENERATOR
            is_ours = frame.f_globals.get("__name__", "").startswith("convclf.")
            if is_plain and is_ours:
                calls.append(frame.f_code.co_name)
                if len(calls) == last_call:
                    raise KeyboardInterrupt

        tracer = sys.gettrace()
        sys.settrace(watch)
        try:
            with threadpool_limits(1):  # or the calls in this thread would vary from fit to fit
                target.fit(other_X, other_y)
        finally:
            sys.settrace(tracer)
        return len(calls)

    clone(model).fit(other_X, other_y)  # so that nothing is left to load or to cache
    for last_call in np.linspace(1, refit(clone(model), None), 5).astype(int):
        with pytest.raises(KeyboardInterrupt):
            refit(fitted, last_call)
        assert state(fitted) == before
    with pytest.raises(ValueError, match="NaN"):
        fitted.fit(other_X.mask(other_X > 5), other_y)
    assert state(fitted) == before
    assert_array_equal(outputs(fitted, X), expected)


@pytest.mark.parametrize(
    ("model", "spoil", "error"),
    [
        (cc.Logit(), lambda X, y: np.c_[X, y], cc.SeparationError),
        (cc.LDA(), lambda X, y: np.c_[X, y], cc.SeparationError),
        (cc.SubsetSelection(cc.Logit()), lambda X, y: np.c_[X, y], cc.SeparationError),
        (cc.MaxMargin(), lambda X, y: X[::-1], cc.NotSeparableError),
        (cc.Perceptron(max_passes=200), lambda X, y: X[::-1], ConvergenceWarning),
        (cc.QDA(), lambda X, y: np.c_[X, X], cc.AliasedColumnsWarning),
    ],
)
def test_a_refit_that_is_refused_at_the_end_changes_nothing(model, spoil, error):
    X, y = sample_for(model, n_rows=60, n_classes=2)
    before = state(model.fit(X, y))
    with warnings.catch_warnings(action="error"), pytest.raises(error):
        model.fit(spoil(X, y), y)
    assert state(model) == before


@every_estimator
def test_a_refit_leaves_nothing_of_the_first_fit(model):
    X, y = sample_for(model)
    refitted = clone(model).fit(pd.DataFrame(X).add_prefix("x").assign(g=[*"uvw"] * 50), y)
    X, y = sample_for(model, 1, 100, 5, 2)
    fresh = clone(model).fit(X, y)
    assert vars(refitted.fit(X, y)).keys() == vars(fresh).keys()
    assert not hasattr(refitted, "feature_names_in_")
    assert_allclose(outputs(refitted, X), outputs(fresh, X))


# Any of these would raise an error or change the page if it were read as code or markup.
NAMES = ["<script>1/0</script>", "_$a_b^$ & 5%", "`{1/0}` \"'#", r"\end{table}\bad"]
LABELS = np.array(["$x^$</td>", "<b>'_\"`", r"_\bad{"])


@pytest.fixture(scope="module")
def hostile():
    X, y = sample_for(cc.Logit(), n_rows=300)
    X = pd.DataFrame(X, columns=NAMES)
    X[NAMES[3]] = LABELS[np.arange(len(X)) % 3]
    return X, LABELS[y]


@pytest.fixture(scope="module")
def tables(hostile):
    X, y = hostile
    models = [
        cc.Logit(),
        cc.Logit(cc.Lasso(0.01, weights={NAMES[0]: 0}), cc.Bounds({NAMES[1]: -1})),
        cc.OrderedProbit(order=list(LABELS)),
        cc.LinearProbability(),
        cc.BayesianLogit(1.0),
        cc.SubsetSelection(cc.Logit(), size=4),
        cc.CrossValidated(cc.Logit(), {"penalty": [cc.Ridge(1, weights={NAMES[2]: 0}), None]}, 2),
    ]
    summaries = [model.fit(X, y).summary() for model in models]
    by_formula = cc.Logit(formula="y ~ .").fit(X.assign(y=y)).summary()
    titled = cc.compare_models(dict(zip(NAMES, summaries, strict=False)), title=NAMES[0])
    return [*summaries, by_formula, titled]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_html(tables):
    for table in tables:
        page = Page(table._repr_html_())
        assert page.tags <= {"div", "table", "caption", "thead", "tbody", "tr", "th", "td", "p"}
        for text in [*NAMES, *LABELS[1:]]:
            assert text in page.text and text in str(table)


def test_names_stay_text_in_an_estimators_own_html(hostile):
    model = cc.Logit(cc.Ridge(1, weights={NAMES[0]: 0}), reference=LABELS[1]).fit(*hostile)
    html = model._repr_html_()
    assert "&lt;script&gt;1/0" in html and NAMES[0] not in html and LABELS[1][:4] not in html


def test_names_stay_out_of_a_problems_mathematics(hostile):
    penalty = cc.GroupLasso(0.1, [NAMES[:2], NAMES[2:]]) + cc.Ridge(1, weights={NAMES[0]: 0})
    latex = cc.Logit(penalty, cc.Bounds({NAMES[1]: 0})).problem(*hostile)._repr_latex_()
    assert latex.count("$") == 4 and not any(text in latex for text in ("script", "bad", "`", "%"))


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_names_stay_text_in_latex(tables, tmp_path):
    body = "\n\\clearpage\n".join(table.to_latex() for table in tables)
    # TeX lists each character that it sets, with its font, when it is asked to show the pages.
    start = r"\documentclass{article}\showoutput\begin{document}"
    (tmp_path / "t.tex").write_text(f"{start}\n{body}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-no-shell-escape", "-interaction=batchmode", "-halt-on-error", "t.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    log = (tmp_path / "t.log").read_text(encoding="latin-1")
    typeset = "".join(re.findall(r"\\\w+/\S+ (\S)\n", log))
    for text in "<script>1/0</script>", "$ab^$&5%", "endftableg":  # its braces lie at f and g
        assert typeset.count(text) >= len(tables)


def words_drawn(draw):
    draw(ax := Figure().subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page := StringIO(), format="svg")
    nodes = ElementTree.fromstring(page.getvalue()).findall(".//{*}text")
    return "\n".join(node.text or "" for node in nodes)


def test_names_stay_text_in_plots(hostile):
    X, y = hostile
    pair, plots, logit = X[NAMES[1::2]], cc.plots, cc.Logit().fit(X, y)
    apart = pd.DataFrame({NAMES[1]: y == LABELS[0]}), np.where(y == LABELS[0], *LABELS[:2])
    path = cc.Logit(cc.Lasso()).problem(X, y).path([0.1, 0.01, 0.001])
    search = cc.CrossValidated(cc.Logit(), {"reference": list(LABELS)}, 2).fit(X, y)
    calls = {
        plots.coefficients: ([logit], [*NAMES, *LABELS[1:]]),
        plots.marginal_effects: ([logit.marginal_effects(X)], [*NAMES, *LABELS]),
        plots.decision_boundary: ([cc.Logit().fit(pair, y), pair, y], [*pair, *LABELS]),
        plots.discriminant_coordinates: ([cc.LDA().fit(X, y), X, y], LABELS),
        plots.separating_direction: (
            [cc.check_separation(*apart), *apart],
            [NAMES[1], *LABELS[:2]],
        ),
        plots.coefficient_path: ([path], [*NAMES[:3], *LABELS]),
        plots.convergence: ([dict.fromkeys(NAMES, logit.solution_)], NAMES),
        plots.cross_validation: ([search], LABELS[:1]),
        partial(plots.root_iterates, label=NAMES[1]): (
            [np.sin, cc.roots.bisect(np.sin, 3, 4)],
            NAMES[1:2],
        ),
    }
    assert len(calls) == len(plots.__all__)
    for plot, (arguments, texts) in calls.items():
        drawn = words_drawn(partial(plot, *arguments))
        assert [text for text in texts if text not in drawn] == [], plot


@every_estimator
def test_names_are_never_evaluated(model):
    X, y = sample_for(model)
    expected = outputs(clone(model).fit(X, y), X)
    frame = pd.DataFrame(X, columns=NAMES)
    assert_allclose(outputs(clone(model).fit(frame, y), frame), expected, atol=1e-9)
    if "formula" in model.get_params():
        fitted = clone(model).set_params(formula="y ~ .").fit(frame.assign(y=y))
        assert_allclose(outputs(fitted, frame), expected, atol=1e-9)
