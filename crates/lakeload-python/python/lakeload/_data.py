"""Data frames and other Arrow producers."""

import sys
from typing import Any, Protocol

from .errors import DataError


class ArrowStream(Protocol):
    """A pandas, Polars, pyarrow or DuckDB object, or any other with an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def _is(data: object, module: str, name: str) -> bool:
    """Whether `data` is of a library's class, without importing the library."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def as_stream(data: Any) -> ArrowStream | None:
    """`data` as an Arrow stream, if it is or gives one."""
    if _is(data, "pandas", "DataFrame"):
        return _from_pandas(data)
    if _is(data, "polars", "LazyFrame"):
        data = data.collect()
    elif _is(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner().to_reader()
    elif _is(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    return data if hasattr(data, "__arrow_c_stream__") else None


def _from_pandas(frame: Any) -> ArrowStream:
    """Named index levels become columns. Row numbers, as a filter or a sort leaves them, do not."""
    import pyarrow as pa

    names = list(map(str, frame.columns))
    columns = [frame.iloc[:, position] for position in range(len(names))]
    for position, name in reversed(list(enumerate(frame.index.names))):
        level = frame.index.get_level_values(position)
        if name is None and level.dtype.kind in "iu":
            continue
        if str(name) in names and pa.array(level).equals(pa.array(columns[names.index(str(name))])):
            continue
        names.insert(0, "index" if name is None else str(name))
        columns.insert(0, level)

    arrays = []
    for name, column in zip(names, columns, strict=True):
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(
                f"column {name} has no one Arrow type ({error}); convert it with astype, "
                'or load frame.to_dict("records")'
            ) from None
    stream: ArrowStream = pa.table(arrays, names=names)
    return stream
