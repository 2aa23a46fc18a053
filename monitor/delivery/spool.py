"""Sorts a stream of rows into pages, in bounded memory."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator

import polars as pl

_IN_MEMORY_BYTES = 64 * 2**20


def paged(frames: Iterable[pl.DataFrame], page: str) -> Iterator[tuple[int, pl.DataFrame]]:
    """Read all the frames, then give the rows of each value of the column `page`, in ascending order.

    The source is thus read in one scan, whatever its indexes, and is never kept waiting by the analysis. What
    does not fit in memory goes to a temporary file that has no name, and so goes when the process does.
    """
    extents: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        for frame in frames:
            for (number,), piece in frame.partition_by(page, as_dict=True, include_key=False).items():
                buffer = io.BytesIO()
                piece.write_ipc_stream(buffer, compression="lz4")
                extents[number].append((file.tell(), file.write(buffer.getbuffer())))
        for number in sorted(extents):
            pieces = []
            for start, size in extents[number]:
                file.seek(start)
                pieces.append(pl.read_ipc_stream(file.read(size)))
            yield number, pl.concat(pieces, how="vertical_relaxed", rechunk=True)
