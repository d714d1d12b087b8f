"""Solvers against the clock."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..solution import Solution
from .canvas import MARKERS, axes, legend, literal, palette

_ROUNDING = 1e-16


def convergence(
    solutions: Solution | Iterable[Solution] | Mapping[Any, Solution], ax: Axes | None = None
) -> Axes:
    """Each solver's distance from the best objective, against time. Give a dict to name them.

    A large marker is the returned answer: hollow if it is uncertified, and alone where a solver
    reports no iterates.
    """
    runs = _named(solutions)
    certified = [each for _, each in runs if each.certificate.holds]
    best = min(each.objective for each in certified or [each for _, each in runs])
    ax = axes(ax)
    for k, ((name, solution), colour) in enumerate(zip(runs, palette(len(runs)), strict=True)):
        history = solution.history if len(solution.history) > 1 else ()
        seconds, objectives = np.array([*history, (solution.seconds, solution.objective)]).T
        # An iterate outside the constraints can lie below the optimum, which is no better.
        distance = np.maximum(np.abs(objectives - best) / (abs(best) or 1), _ROUNDING)
        holds = solution.certificate.holds
        ax.plot(seconds[:-1], distance[:-1], ".", color=colour, markersize=4)
        ax.plot(
            seconds,
            distance,
            color=colour,
            linestyle="-" if history else "none",
            marker=MARKERS[k % len(MARKERS)],
            markevery=[-1],
            markersize=8,
            markerfacecolor=colour if holds else "none",
            label=literal(name) + ("" if holds else " (uncertified)"),
        )
    ax.set(xscale="log", yscale="log", xlabel="seconds")
    ax.set_ylabel(f"{'relative ' if best else ''}distance from the best objective")
    left, right = ax.get_xlim()
    # Under a decade, a log axis labels its minor ticks, and they collide.
    stretch = max(12 * left / right, 1) ** 0.5
    ax.set_xlim(left / stretch, right * stretch)
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.set_ylim(_ROUNDING / 10, max(ax.get_ylim()[1], 1e-6))
    legend(ax)
    return ax


def _named(solutions: Any) -> list[tuple[Any, Solution]]:
    if isinstance(solutions, Mapping):
        runs = list(solutions.items())
    else:
        given = solutions if isinstance(solutions, Iterable) else [solutions]
        runs = [(getattr(each, "solver", None), each) for each in given]
    if not runs or not all(isinstance(each, Solution) for _, each in runs):
        raise TypeError(
            "solutions must hold at least one Solution and nothing else, such as "
            '[problem.solve("newton"), problem.solve("cvxpy:CLARABEL")] or model.solution_.'
        )
    return runs
