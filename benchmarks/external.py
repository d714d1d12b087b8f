"""Peers that live in R. Arrays travel as raw files, and only the peer's own call is timed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .data import MissingInput
from .harness import Repeated, Timed

# A call this short is repeated inside R, where its first run also pays for loading code.
SHORT = 0.3


def run_r(call: str, answer: str, *, setup: str = "", **arrays) -> Timed:
    """Run `setup`, time `fit <- call`, and return the R expression `answer` as a flat array."""
    if shutil.which("Rscript") is None:
        raise MissingInput("install R")
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), []
        for variable, values in arrays.items():
            values = np.asarray(values, dtype=float)
            values.T.tofile(folder / variable)
            lines.append(f"{variable} <- readBin('{variable}', 'double', {values.size})")
            if values.ndim == 2:
                lines.append(f"dim({variable}) <- c{values.shape}")
        lines += [
            setup,
            "seconds <- c()",
            f"while (length(seconds) < 3 && all(seconds < {SHORT})) {{",
            f"  started <- Sys.time(); fit <- {call}",
            "  seconds <- c(seconds, as.numeric(Sys.time() - started, units = 'secs'))",
            "}",
            f"writeBin(c(length(seconds), min(seconds), as.numeric({answer})), 'answer')",
        ]
        (folder / "peer.R").write_text("\n".join(lines))
        done = subprocess.run(["Rscript", "peer.R"], cwd=folder, capture_output=True, text=True)
        if "there is no package called" in done.stderr:
            raise MissingInput(done.stderr.strip().splitlines()[0])
        if done.returncode:
            raise RuntimeError(done.stderr)
        output = np.fromfile(folder / "answer")
    return (Repeated if output[0] == 3 else Timed)(output[2:], output[1])
