"""Reading Weka's ARFF files, with liac-arff."""

import re
from dataclasses import replace

import pandas as pd

from rulekit.io.tables.decoding import read_utf8
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.stored import damaged_file_error, stored_grid

# liac-arff refuses dates, which are parsed later like any text, and rounds off integers silently.
_ATTRIBUTE = r"""^([ \t]*@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)[ \t]+)"""
_DATE_TYPE = re.compile(_ATTRIBUTE + r"date\b.*", re.IGNORECASE | re.MULTILINE)
_INTEGER_TYPE = re.compile(_ATTRIBUTE + r"integer\b.*", re.IGNORECASE | re.MULTILINE)


def read_arff(file: InputFile, options: ReadOptions) -> Grid:
    import arff

    data, _ = read_utf8(file, options.encoding)
    text = _INTEGER_TYPE.sub(r"\1numeric", _DATE_TYPE.sub(r"\1string", data.decode()))
    try:
        relation = arff.loads(text)
    except (arff.ArffException, ValueError, IndexError) as error:
        raise damaged_file_error(file, "ARFF", str(error).rstrip(".")) from error
    types = dict(relation["attributes"])
    table = pd.DataFrame(relation["data"], columns=list(types))
    # A nominal attribute's type is the list of its values.
    nominal = frozenset(name for name, kind in types.items() if isinstance(kind, list))
    return replace(stored_grid(table, file, options), coded_columns=nominal)
