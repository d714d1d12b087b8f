"""Whether Dask collections have their rows in one order, and so can be paired by position.

The order after a shuffle or a join depends on which task ends first, and on how files were merged
into partitions. Dask runs it anew for each choice of columns and for each `compute`. An unsorted
groupby lists its groups a partition at a time, so over Parquet files its order varies too.
"""

import re
from typing import Any, NoReturn

from ..namespaces import is_dask

# The tasks that give the partitions of a frame's shuffle, merge, `set_index` or `sort_values`.
_SHUFFLED = re.compile(r"(?:disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin")


def shuffles(values: Any) -> frozenset[str]:
    """The names of the shuffles that `values` has yet to run. Persisted data have none."""
    if not is_dask(values):
        return frozenset()
    from dask.core import get_dependencies
    from dask.task_spec import Alias

    graph = values.__dask_graph__()
    by_name = {key[0] if isinstance(key, tuple) else key: key for key in graph}
    merges_files = any("read_parquet" in str(name) for name in by_name)
    return frozenset(
        name
        for name, key in by_name.items()
        if (_SHUFFLED.search(str(name)) or (merges_files and _is_unsorted_groupby(graph[key])))
        and not isinstance(graph[key], Alias)
        and get_dependencies(graph, key)
    )


def _is_unsorted_groupby(task: Any) -> bool:
    """Dask combines the partitions' groups by (apply, function, arguments, options)."""
    match task:
        case (_, _, _, {"sort": None | False}):
            return True
    return False


def refuse_pairing(name: Any) -> NoReturn:
    raise ValueError(
        f"{name} cannot be paired with the rows of X, since one of them comes from a shuffle, "
        "merge, sort or groupby whose order Dask does not keep from one collection to the next. "
        f"Keep both in one frame and give {name} as the name of its column, or persist() that "
        "frame and take both from the result."
    )
