"""Race convclf against its peers, and print a Markdown table.

A second table, which the word `auto` selects, races solver="auto" against each of our solvers.
"""

import argparse
import importlib
import pkgutil

from . import dispatch, report, workloads
from .data import MissingInput
from .harness import WORKLOADS, run_race

QUICK = {
    "logit, tall, raw units",
    "logit, small, by fit",
    "logit, small, by Problem",
    "bridge logit, q = 1.5",
    "probit",
    "multinomial, 10 classes",
    "ordered probit, 5 levels",
    "separation check, overlapping",
    "separation check, separated",
    "Firth",
    "LDA",
    "QDA",
    "linear probability with HC1",
    "predict_proba, one row",
    "predict_proba, many rows",
    "hard margin",
    "soft margin, C = 1",
    "lasso path, tall",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only workloads whose name has one of these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies simulated rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="the main rows, at a tenth the size")
    parser.add_argument("--all-peers", action="store_true", help="run and list the slower peers")
    parser.add_argument("--write", action="store_true", help="put the rows in docs/performance.md")
    options = parser.parse_args()
    words, scale = options.words, 0.1 if options.quick else options.scale
    if options.write and scale != 1:
        parser.error("the manual's table is at full size")
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"{workloads.__name__}.{module.name}")
    chosen = [each for each in WORKLOADS if not words or any(word in each.name for word in words)]
    chosen = [each for each in chosen if each.name in QUICK or not options.quick]
    if chosen:
        print(report.HEADER)
    elif "auto" not in words:
        parser.error(f"no workload's name has any of {words}")
    winners = report.last_winners()
    for each in chosen:
        try:
            race = each.build(scale, options.seed)
            ours, peers, peak = run_race(race, winners.get(each.name, ""), options.all_peers)
        except MissingInput as missing:
            print(f"| {each.name} | skipped: {missing} |", flush=True)
            continue
        rows = [report.row(each, race, ours, peer, peak) for peer in peers]
        print(*rows[: None if options.all_peers else 1], sep="\n", flush=True)
        if options.write:
            report.write(rows[0])
    if "auto" in words or not (words or options.quick):
        dispatch.print_table(scale, options.seed)


if __name__ == "__main__":
    main()
