"""A race as a table row, and the table and chart in docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from .harness import EQUAL_ACCURACY, WORKLOADS

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
LESS_ACCURATE = " (less accurate)"
HEADER = (
    "| workload | shape | ours, s | fastest peer | its time, s | ratio | target | our error "
    "| its error | our memory |\n" + "|---" * 10 + "|"
)


def row(workload, race, ours, peer, peak) -> str:
    ratio = peer.seconds / ours.seconds
    share = f" ({peak / race.data_bytes:.2f} X)" if race.data_bytes else ""
    cells = [
        workload.name,
        race.shape,
        f"{ours.seconds:.3g}",
        peer.name + ("" if peer.error <= EQUAL_ACCURACY else LESS_ACCURATE),
        f"{peer.seconds:.3g}",
        f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 3 else 2}f}x",
        f"{round(workload.target, 2):g}x" + ("" if ratio >= workload.target else " **missed**"),
        *(f"{result.error:.0e}" if result.error else "0" for result in (ours, peer)),
        f"{peak / 1e6:.0f} MB{share}",
    ]
    return f"| {' | '.join(cells)} |"


def _cells(line: str) -> list[str]:
    return line.strip("| ").split(" | ")


def _read_page() -> tuple[str, list[str], str]:
    before, table, after = re.split(r"<!-- /?table -->\n", PAGE.read_text())
    return before, table.splitlines()[2:], after


def last_winners() -> dict[str, str]:
    """The fastest peer of each workload in the published table."""
    rows = map(_cells, _read_page()[1])
    return {cells[0]: cells[3].removesuffix(LESS_ACCURATE) for cells in rows}


def write(new_row: str) -> None:
    """Replace that workload's row, so that a long run can be stopped and taken up again."""
    before, old_rows, after = _read_page()
    known = {_cells(line)[0]: line for line in [*old_rows, new_row]}
    rows = [known[each.name] for each in WORKLOADS if each.name in known]
    table = "\n".join([HEADER, *rows])
    PAGE.write_text(f"{before}<!-- table -->\n{table}\n<!-- /table -->\n{after}")
    _chart([_cells(line) for line in rows])


def _chart(rows) -> None:
    rows = sorted(rows, key=lambda cells: float(cells[5][:-1]))
    names = [f"{cells[0]}: {cells[5]}" for cells in rows]
    ratios = [float(cells[5][:-1]) for cells in rows]
    colours = ["tab:orange" if "missed" in cells[6] else "tab:blue" for cells in rows]
    figure = Figure(figsize=(8, 1.2 + 0.17 * len(rows)), layout="constrained")
    ax = figure.subplots()
    ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    ax.plot([float(cells[6].split("x")[0]) for cells in rows], names, "k|", label="target")
    ax.set(xscale="log", xlabel="fastest peer's time / ours (orange misses its target)")
    ax.set(xlim=(min(*ratios, 1) / 2.5, max(ratios) * 2.5), ylim=(-1, len(rows)))
    ax.tick_params(axis="y", labelsize=7)
    ax.legend(loc="lower right")
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)
