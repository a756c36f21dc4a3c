"""Reading Weka's ARFF files, with liac-arff."""

import re
from dataclasses import replace

import pandas as pd

from rulekit.io.tables.decoding import read_utf8
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.stored import damaged_file_error, stored_grid

_ATTRIBUTE = r"""^([ \t]*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)[ \t]+)"""
# The declarations that liac-arff refuses or misreads, and what it is given instead.
_REWRITES = {
    r"date\b.*": r"\1string",  # dates are parsed later, like any text
    r"(?:integer|numeric|real)\b.*": r"\1numeric",  # it would cut 1.5 to 1 among integers
    r"(\{.*\})[ \t]*%[^}\n]*$": r"\1\2",  # a comment
}


def read_arff(file: InputFile, options: ReadOptions) -> Grid:
    import arff

    data, _ = read_utf8(file, options.encoding)
    text = data.decode()
    for declaration, replacement in _REWRITES.items():
        text = re.sub(f"(?im){_ATTRIBUTE}{declaration}", replacement, text)
    try:
        relation = arff.loads(text)
    except (arff.ArffException, ValueError, IndexError) as error:
        raise damaged_file_error(file, "ARFF", str(error).rstrip(".")) from error
    types = dict(relation["attributes"])
    table = pd.DataFrame(relation["data"], columns=list(types))
    # A nominal attribute's type is the list of its values.
    nominal = frozenset(name for name, kind in types.items() if isinstance(kind, list))
    return replace(stored_grid(table, file, options), coded_columns=nominal)
