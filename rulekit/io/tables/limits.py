"""Limits on the size of a table. A larger one is refused before it can fill the memory."""

from rulekit.errors import RulekitError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_TEXT_BYTES = 8_000_000_000  # after unpacking, if it is gzipped
MAX_ROW_BYTES = 1 << 20  # Arrow parses text in blocks of this size, and is slower with larger ones
MAX_WORKBOOK_BYTES = 4_000_000_000  # after unpacking

# `score` and `monitor` read CSV and Parquet in parts of these sizes, with no limit on the whole.
PART_BYTES = 1 << 23
PART_CELLS = 2_000_000


def check_limit(limit: int, actual: int, unit: str, source: str) -> None:
    if actual > limit:
        raise RulekitError(
            f"{source}: it has more than {limit:,} {unit}, which is the most that can be read. "
            "Save the part that you need as a smaller file."
        )


def check_shape(source: str, *, rows: int = 0, columns: int = 0) -> None:
    check_limit(MAX_ROWS, rows, "rows", source)
    check_limit(MAX_COLUMNS, columns, "columns", source)
