"""X in Dask. Each pass reads its partitions afresh, with the readers that in-memory data use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, NoReturn

import dask.array as da
import numpy as np
import pandas as pd

from ..arrays import Array
from ..columns import Columns, rows_where
from ..design import column_moments, read_matrix
from ..design.elsewhere import DaskDesign
from ..design.encoding import encode_frame
from ..design.formulas import Formula
from ..design.reading import numeric_values
from ..design.remote import Home, Part, Remote, Result, refuse_on_dask
from ..design.sources import Source
from ..design.stacking import take
from ..design.variables import missing_rows, refuse_missing
from ..design.weighting import Totals
from ..errors import DroppedRowsWarning, quiet_fits, warn_at_caller
from ..inputs import Inputs, per_row
from ..losses import Loss
from ..observations import Observations
from ..responses import as_rows, read_numbers, read_weights
from .dask_passes import Job, in_pairs, is_in_memory, only_columns, partitions, run_pass, tasks
from .excerpts import Excerpt, Rows
from .shared_passes import run_together, shared_or
from .whole import all_rows, encoder, sample_part

# The sample is at most this share of each partition, and about this many numbers in all. Its rows
# have a limit too, since a few variables can be encoded as many columns.
SAMPLED_SHARE, SAMPLED_ENTRIES, SAMPLED_ROWS = 1 / 16, 4_000_000, 100_000


def _read(partition: Any, given: dict[str, Any]) -> tuple[Inputs | None, Rows | None]:
    """The partition's inputs, if it has rows, and its rows in use, if it has any."""
    X, given = partition[0], given | partition[1]
    if not X.shape[0]:
        return None, None
    classes = given.pop("classes", None)
    inputs = Inputs.gather(X, **given, is_part=True)
    numbers = np.arange(X.shape[0]) if inputs.rows is None else inputs.rows
    count, offset, clusters = len(numbers), inputs.offset, given.get("cluster")
    weights = read_weights(inputs.weights, count, is_part=True)
    if classes is not None:
        weights = weights * pd.Series(as_rows(inputs.y, count, "y")).isin(classes).to_numpy()
        inputs = replace(inputs, weights=weights)
    if not weights.any():
        return inputs, None
    y = as_rows(inputs.y, count, "y", matrix=True)
    if clusters is not None:
        clusters = np.asarray(
            as_rows(per_row(clusters, inputs.frame, "cluster"), X.shape[0], "cluster")
        )
    rows = Rows(
        inputs.X,
        pd.Series(y) if isinstance(y, pd.Categorical) else y,
        weights,
        None if offset is None else read_numbers(offset, count, "offset", matrix=True),
        clusters,
        numbers,
        inputs.counts,
    )
    if inputs.rows is not None:
        rows = rows._replace(X=take(rows.X, numbers), clusters=take(clusters, numbers))
    is_whole = inputs.weights is None or weights.all()
    return inputs, rows if is_whole else rows.take(np.flatnonzero(weights))


class Finding(NamedTuple):
    """`sizes` has, for each partition, its counts of rows: given, in use and dropped as missing.

    `readings` holds whether y was read as proportions, which each partition decides for itself.
    """

    sizes: dict[int, tuple[int, int, int]]
    excerpt: Excerpt | None
    inputs: Inputs | None  # one partition's, without its data
    totals: Totals = Totals(0, 0, 0, 0, 0)
    readings: frozenset[bool] = frozenset()


def _joined(findings: list[Finding]) -> Finding:
    sizes = {number: size for each in findings for number, size in each.sizes.items()}
    excerpts = [each.excerpt for each in findings if each.excerpt]
    inputs = next((each.inputs for each in findings if each.inputs), None)
    totals = Totals(*np.sum([each.totals for each in findings], axis=0).tolist())
    readings = frozenset(reading for each in findings for reading in each.readings)
    return Finding(sizes, Excerpt.joined(excerpts) if excerpts else None, inputs, totals, readings)


def _survey_partition(partition: Any, number: int, given: dict[str, Any], count: int) -> Finding:
    inputs, rows = _read(partition, given)
    dropped = 0 if inputs is None else inputs.n_dropped
    sizes = {number: (partition[0].shape[0], 0 if rows is None else len(rows.weights), dropped)}
    if inputs is None or rows is None:
        return Finding(sizes, None, None)
    _check_rows(inputs, rows)
    values, moments = rows.X, None
    if isinstance(values, pd.DataFrame):
        values = None if inputs.formula else numeric_values(values)
    if values is not None:
        columns = inputs.columns or Columns(values.shape[1], tuple(rows.X.columns))
        shares = None if inputs.weights is None else rows.weights / rows.weights.sum()
        moments = column_moments(values, columns, shares, rows.numbers)
    size = len(rows.weights)
    most = min(max(SAMPLED_ENTRIES // max(rows.X.shape[1], 1), 1000), SAMPLED_ROWS)
    origins, least = np.broadcast_to(number, size), float(rows.weights.min())
    excerpt = Excerpt(rows, np.ones(size), origins, least, moments, inputs.formula, most)
    weights = None if inputs.weights is None else np.ones(1)
    absent = dict.fromkeys(["X", "y", "offset", "rows", "frame", "counts"])
    bare = replace(inputs, weights=weights, **absent)  # type: ignore[arg-type]
    excerpt = excerpt.thinned(int(min(size * SAMPLED_SHARE, most / count)))
    totals = Totals.of(rows.weights, rows.counts)
    return Finding(sizes, excerpt, bare, totals, frozenset([inputs.is_proportion]))


def _check_rows(inputs: Inputs, rows: Rows) -> None:
    """The faults that the sample might miss, or would report with the wrong row numbers."""
    labels = pd.DataFrame(rows.y)
    absent = np.logical_or.reduce([missing_rows(column) for _, column in labels.items()])
    if absent.any() or (
        rows.y.dtype.kind == "f" and (absent := np.isinf(labels).any(axis=1)).any()
    ):
        raise ValueError(
            f"y contains NaN, infinity or a missing label in {rows_where(absent, rows.numbers)}. "
            'Mend those rows or drop them, as missing="drop" does with missing values.'
        )
    if rows.clusters is not None and (absent := pd.isna(rows.clusters)).any():
        where = rows_where(absent, rows.numbers)
        raise ValueError(f"cluster has a missing value in {where}. Drop or mend those rows.")
    if isinstance(rows.X, pd.DataFrame):
        for name, column in rows.X.items():
            if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"):
                refuse_missing(name, missing_rows(column), rows.numbers)
    if (formula := inputs.formula) is not None and inputs.frame is not None:
        head = inputs.frame.take(rows.numbers[:1000])
        for source in _sources(formula):
            _check_stateless(source, head)


def _sources(formula: Formula) -> list[Source]:
    terms = [source for term in formula.terms for source in term]
    return list(filter(None, [formula.response, *formula.offsets, *terms]))


def _check_stateless(source: Source, frame: pd.DataFrame) -> None:
    if source.code is not None and source.declares is None:
        source.learn(frame, np.ones(len(frame)))
        if any(source.state.values()):
            refuse_on_dask(
                f"The formula's {source.label}, which learns from all the rows,",
                "Add it to the frame as columns.",
            )


def survey_dask(
    X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, **options: Any
) -> Inputs:
    given = {"y": y, "sample_weight": sample_weight, "offset": offset} | options
    if options.get("formula") is not None and hasattr(X, "columns"):
        by_row = y, sample_weight, offset, options.get("trials"), options.get("cluster")
        named = [each for each in by_row if isinstance(each, str)]
        formula = Formula.parse(options["formula"], X.columns, named)
        X = only_columns(X, [*named, *(n for each in _sources(formula) for n in each.variables)])
    return _survey(*partitions(X, given), is_in_memory(X))


def _survey(parts: list[Any], given: dict[str, Any], is_held: bool) -> Inputs:
    job = Job(partial(_survey_partition, given=given, count=len(parts)), _joined)
    by_partition, excerpt, bare, totals, readings = run_pass(parts, job, "survey")
    if len(readings) > 1:  # some partitions' proportions are all 0 or 1, and looked like counts
        return _survey(parts, given | {"is_proportion": True}, is_held)
    sizes = np.array([by_partition[number] for number in range(len(parts))])
    n_given, _, n_dropped = sizes.sum(axis=0).tolist()
    if excerpt is None:
        raise ValueError(
            f"X has {n_given:,} rows, and none is both complete and of positive weight. A fit "
            "needs some."
        )
    if n_dropped:
        message = f"Dropped {n_dropped:,} of {n_given:,} rows for missing values."
        warn_at_caller(message, DroppedRowsWarning)
    rows, starts = excerpt.rows, sizes.cumsum(axis=0) - sizes
    numbers = starts[excerpt.origins, 0] + rows.numbers
    is_weighted = bare.weights is not None
    whole = DaskRows(parts, given, sizes, excerpt, numbers, is_weighted, is_held, totals)
    sampled = {"X": rows.X, "y": rows.y, "weights": rows.weights * excerpt.inflation}
    sampled |= {"offset": rows.offset, "counts": rows.counts}
    return replace(bare, **sampled, n_dropped=n_dropped, whole=whole)


@dataclass(eq=False)
class DaskRows:
    parts: list[Any]
    given: dict[str, Any]
    sizes: Array
    excerpt: Excerpt
    numbers: Array  # of the sample's rows
    is_weighted: bool
    is_held: bool
    totals: Totals

    def in_place_of(self, loss: Loss) -> None:
        """Every loss runs on the workers."""

    def of_classes(self, classes: Array) -> Inputs:
        """A new survey, of the rows that have these labels."""
        return self._again(classes=classes)

    def with_proportions(self) -> Inputs:
        """A new survey, with each row split in two."""
        return self._again(is_proportion=True)

    def _again(self, **options: Any) -> Inputs:
        with quiet_fits():
            return _survey(self.parts, self.given | options, self.is_held)

    def extend(self, sample: Observations, loss: Loss) -> Observations:
        excerpt, (n_given, n_rows, _) = self.excerpt, self.sizes.sum(axis=0).tolist()
        encode = encoder(sample, excerpt.by_class)
        starts = self.sizes.cumsum(axis=0) - self.sizes
        reader = Reader(self.given, sample.columns, sample.response.classes, encode, loss, starts)
        known = sample_part(sample, excerpt.rows.weights, self.numbers)
        home = DaskHome(self.parts, reader, self.sizes[:, 1], known, excerpt.inflation)
        home.is_held = self.is_held
        fields = {"is_weighted": self.is_weighted, "n_given": n_given}
        data = all_rows(sample, home, n_rows, excerpt.least, **fields)
        is_reweighted = sample.weighting is not None and sample.weighting.factors is not None
        if excerpt.moments is not None and sample.columns.encoding is None and not is_reweighted:
            vars(data)["moments"] = excerpt.moments
        return data


class Reader(NamedTuple):
    """Encodes a partition as the sample was encoded."""

    given: dict[str, Any]
    columns: Columns
    classes: Array | None
    encode: Callable[[Array], Array] | None
    loss: Loss
    starts: Array  # of each partition: among the user's rows, and among those in use

    def part(self, partition: Any, number: int) -> Part | None:
        if (rows := _read(partition, self.given)[1]) is None:
            return None
        is_frame = isinstance(rows.X, pd.DataFrame)
        values = encode_frame(rows.X, self.columns) if is_frame else read_matrix(rows.X)[0]
        if self.encode is None:
            codes, target = None, self.loss.read(rows.y, rows.weights).target
        else:
            target = self.encode(codes := self._codes(rows.y))
        first, start, _ = self.starts[number].tolist()
        rest = first + rows.numbers, first, start, rows.clusters, rows.counts
        return Part(values, target, codes, rows.weights, rows.offset, *rest)

    def _codes(self, y: Any) -> Array:
        classes: Any = self.classes
        if len(classes) == 2 and y.dtype.kind in "biuf":  # much quicker than hashing
            codes = (y == classes[1]).astype(np.intp) - ((y != classes[0]) & (y != classes[1]))
        else:
            codes = pd.Index(classes, tupleize_cols=False).get_indexer(y)
        if codes.min() < 0:
            raise ValueError("y has a label that an earlier pass did not see. Persist the data.")
        return codes


class DaskHome(Home):
    design, is_distributed = DaskDesign, True

    def __init__(
        self, parts: list[Any], reader: Reader, lengths: Array, sample: Part, inflation: Array
    ) -> None:
        self.parts, self.reader, self.lengths = parts, reader, lengths
        self.sample, self.inflation, self.n_passes = sample, inflation, 1

    def __getstate__(self) -> dict[str, Any]:
        """Work that is sent to the workers mentions its home, which must not go along."""
        return {}

    def __deepcopy__(self, memo: Any) -> "DaskHome":
        return self

    def _job(self, work: Callable[[Part], Any], combine: Any = None) -> Job:
        reader, lengths = self.reader, self.lengths

        def on_partition(partition: Any, number: int) -> Any:
            part = reader.part(partition, number)
            if (0 if part is None else len(part.weights)) != lengths[number]:
                raise ValueError("The rows have changed since an earlier pass. Persist the data.")
            return None if part is None else work(part)

        return Job(on_partition, in_pairs(combine))

    def fold(
        self, work: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return shared_or(self._own_pass)(work, combine)

    def _own_pass(self, work: Callable[[Part], Any], combine: Any) -> Any:
        self.n_passes += 1
        return run_pass(self.parts, self._job(work, combine), f"pass {self.n_passes}")

    def together(self, solves: Sequence[Callable[[], Result]]) -> list[Result]:
        """Their results, from passes that they share."""
        return run_together(self._own_pass, solves)

    def gather(self, rows: Remote) -> NoReturn:
        refuse_on_dask("A step that needs every row in memory")

    def lazy(self, work: Callable[[Part], Array], lengths: Sequence[int], like: Array) -> Any:
        """The rows that `work` returns for each partition that has any in use, as a Dask array."""
        blocks = compress(tasks(self.parts, self._job(work))[1], self.lengths)
        return da.concatenate(
            [
                da.from_delayed(block, (length, *like.shape[1:]), like.dtype)
                for block, length in zip(blocks, lengths, strict=True)
            ]
        )
