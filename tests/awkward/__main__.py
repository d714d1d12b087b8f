"""Judge the seeds from FIRST up to STOP, print each fault as it is found, and then a tally."""

import argparse
import signal
import sys
import time
import warnings
from collections import Counter

import convclf as cc

from . import planted
from .cases import draw
from .judge import judge


def interrupt(*_):
    raise TimeoutError("it was still running")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--patience", type=float, default=40, help="seconds allowed to one seed")
    parser.add_argument("--planted", action="store_true", help="known optima, to 6,000 columns")
    options, tally, seconds = parser.parse_args(), Counter(), {}
    warnings.simplefilter("ignore", cc.AliasedColumnsWarning)
    signal.signal(signal.SIGPROF, interrupt)
    for seed in range(options.first, options.stop):
        case, started = (planted.plant if options.planted else draw)(seed), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, options.patience)
        try:
            outcome = planted.judge(case, seed) if options.planted else judge(case)
        except Exception as error:
            outcome = f"FAULT: {type(error).__name__}"
            detail = " ".join([*getattr(error, "__notes__", []), str(error).split("\n")[0][:130]])
            print(f"seed {seed}: {case}\n    {type(error).__name__}: {detail}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        tally[outcome] += 1
        seconds[seed] = time.process_time() - started
    for outcome, count in tally.most_common():
        print(f"{count:6}  {outcome}")
    slowest = ", ".join(f"{s} ({seconds[s]:.1f} s)" for s in sorted(seconds, key=seconds.get)[-3:])
    print(
        f"{sum(seconds.values()) / len(seconds):.3f} s a seed with its checks. Slowest: {slowest}"
    )
    return any(outcome.startswith("FAULT") for outcome in tally)


sys.exit(main())
