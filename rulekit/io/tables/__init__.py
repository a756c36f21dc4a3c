"""Reading users' CSV, Excel, SAS and Parquet files. docs/files.md describes the behaviour.

Reading has two stages. First `formats` picks a reader, which returns the file's cells as a `Grid`.
Then the columns are converted, either by `inference`, which works out their kinds, or by
`for_schema`, which takes the kinds from a rule book. `table` has `read_table`, which does both.
"""

from rulekit.io.tables.for_schema import FileTable, Wanted, parts_for_schema
from rulekit.io.tables.grid import ReadOptions
from rulekit.io.tables.table import read_table

__all__ = ["FileTable", "ReadOptions", "Wanted", "parts_for_schema", "read_table"]
