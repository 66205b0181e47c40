"""Parquet files, whose size on disk says little about the memory that they take."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from polyprobe.errors import InputError, refusing_broken
from polyprobe.io.files import check_size

VALUE_BYTES = 16  # counted for each value: a run of equal ones takes no room in the file
BATCH_BYTES = 2**26
READ_BYTES = 2**23
TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read_rows(path: Path, max_bytes: int) -> list[dict[str, Any]]:
    with refusing_broken(path, "Parquet file"), path.open("rb") as file:
        metadata = ParquetFile(file).metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        size = sum(max(c.total_uncompressed_size, VALUE_BYTES * c.num_values) for c in chunks)
        check_size(path, size, max_bytes, " once unpacked")
        # As dictionaries, a text that many cells repeat is measured before it is copied.
        shared = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
        table = ParquetFile(file, read_dictionary=list(shared)).read()
        size = sum(_text_bytes(part) for column in table.columns for part in column.chunks)
        check_size(path, size, max_bytes, " once unpacked")
        return ParquetFile(file).read().to_pylist()


def stream_texts(name: str, file: IO[bytes], skip: int = 0) -> Iterator[str]:
    """The column `text`, a few rows at a time. Groups of rows that are skipped are not read."""
    with refusing_broken(name, "Parquet file"):
        # Without both settings, a whole group of rows is held, and one group may be the whole file.
        table = ParquetFile(file, pre_buffer=False, buffer_size=READ_BYTES)
        paths = [column.path for column in table.schema]
        if "text" not in paths:
            raise InputError(f"{name} has no column `text`. Rename the one with the documents.")
        for group in range(table.num_row_groups):
            if skip >= (count := table.metadata.row_group(group).num_rows):
                skip -= count
                continue
            chunk = table.metadata.row_group(group).column(paths.index("text"))
            size = chunk.total_uncompressed_size
            if size > 20 * chunk.total_compressed_size:  # no language shrinks so much
                check_size(name, size, BATCH_BYTES, " in one group of rows")
            # At worst, each row repeats a text that is as large as the whole group.
            rows = min(max(BATCH_BYTES // max(size, 1), 1), 1000)
            for batch in table.iter_batches(rows, [group], ["text"], use_threads=False):
                texts = batch.column(0)[skip:].to_pylist()
                skip = max(skip - len(batch), 0)
                for text in texts:
                    if not isinstance(text, str | None):
                        raise InputError(f"{name}: the column `text` holds no strings. Convert it.")
                    yield text or ""


def _text_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    if isinstance(array, pa.DictionaryArray) and array.dictionary.type in TEXTS:
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return _text_bytes(array.values) if hasattr(array, "values") else 0
