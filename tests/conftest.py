import os
import signal
from pathlib import Path

import pandas as pd
import pytest

# A job that a script starts in the background ignores Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_folder():
    if "CONVCLF_DATA" not in os.environ:
        pytest.skip("set CONVCLF_DATA to the folder of public data sets")
    return Path(os.environ["CONVCLF_DATA"])


@pytest.fixture(scope="session")
def read_csv(data_folder):
    return lambda name: pd.read_csv(data_folder / name)
