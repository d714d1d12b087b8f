"""python -m benchmarks [WORD ...] [--scale 0.1] [--seed 1]: prints a Markdown table."""

import argparse
import importlib
import pkgutil

from . import workloads
from .data import MissingInput
from .harness import EQUAL_ACCURACY, WORKLOADS, run_race

HEADINGS = "workload|shape|ours, s|fastest peer|its time, s|ratio|target|our error|its error|memory"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only workloads whose name has one of these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies simulated rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all-peers", action="store_true", help="also list the slower peers")
    options = parser.parse_args()
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"{workloads.__name__}.{module.name}")
    print(f"| {HEADINGS.replace('|', ' | ')} |\n{'|---' * 10}|")
    for each in WORKLOADS:
        if options.words and not any(word in each.name for word in options.words):
            continue
        try:
            race = each.build(options.scale, options.seed)
            ours, peers, peak = run_race(race)
        except MissingInput as missing:
            print(f"| {each.name} | skipped: {missing} |", flush=True)
            continue
        for peer in peers if options.all_peers else peers[:1]:
            ratio = peer.seconds / ours.seconds
            cells = [
                each.name,
                race.shape,
                f"{ours.seconds:.3g}",
                peer.name + ("" if peer.error <= EQUAL_ACCURACY else " (less accurate)"),
                f"{peer.seconds:.3g}",
                f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x",
                f"{each.target:g}x" + ("" if ratio >= each.target else " **missed**"),
                f"{ours.error:.0e}",
                f"{peer.error:.0e}",
                f"{peak / 1e6:.0f} MB"
                + (f" ({peak / race.data_bytes:.2f} X)" if race.data_bytes else ""),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
