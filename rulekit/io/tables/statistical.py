"""Reading the files of statistics packages, with their labels: SAS, Stata, SPSS and Weka."""

import codecs
import re
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.cells import is_text
from rulekit._utils.values import spell
from rulekit.errors import RulekitError, quoted, warn
from rulekit.io.tables import limits
from rulekit.io.tables.decoding import read_utf8
from rulekit.io.tables.grid import Grid, InputFile, damaged_file_error

PACKAGE_BY_SUFFIX = {
    ".sas7bdat": "SAS",
    ".xpt": "SAS",
    ".dta": "Stata",
    ".sav": "SPSS",
    ".zsav": "SPSS",
}

# pyreadstat knows only the commonest display formats of dates, and gives the others as numbers.
_DATE_FORMAT = re.compile(
    r"(?:%-?t?d.*)|(?:MONYY|MMYY|YYMM|YYMON|YYQ|JULIAN|WORDDAT|MOYR|QYR|WKYR)[A-Z]*"
)
_TIMESTAMP_FORMAT = re.compile(r"%-?t[cC].*[YyDd].*|[BE]8601D[XZ]|DTMONYY")
_MONTHS_IN_STATA_PERIOD = {"%tm": 1, "%tq": 3, "%th": 6}
_STATA_EPOCH = np.datetime64("1960-01")
_XPORT_BLOCK_BYTES = 80
_ICONV_NAMES = {"utf-8-sig": "utf-8", "mac-roman": "macintosh", "shift_jis": "shift_jis"}

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ITEM = re.compile(rf"""((?:{_QUOTED}|[^,'"])*),""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w+))", re.IGNORECASE)
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[0-7]{1,3}|[bfnrt]|(.))")
_TYPES = {"numeric": float, "integer": float, "real": float, "string": str, "date": str}

# A nominal attribute has its values. Dates are parsed later, like any text.
_Kind = type | list[str]


def read_statistical(file: InputFile, encoding: str | None) -> Grid:
    table, metadata = _read(file, encoding)
    missing = {}
    for name, column in table.items():
        # SAS and Stata have special missing values such as .A, and SPSS declares ranges of them.
        is_missing = column.isin(metadata.missing_user_values.get(name, ()))
        for span in metadata.missing_ranges.get(name, ()):
            low, high = span["lo"], span["hi"]
            is_missing |= column == low if low == high else column.between(low, high)
        if is_missing.any():
            missing[name], column = column[is_missing], column.mask(is_missing)
        table[name] = _restore_type(column, metadata)
    if missing:
        name, *other_names = missing
        dot = "" if PACKAGE_BY_SUFFIX[file.path.suffix.lower()] == "SPSS" else "."
        values = sorted({dot + spell(value) for value in missing[name]})
        others = f" (likewise in {quoted(other_names, 5)})" if other_names else ""
        warn(
            f'{file}, column "{name}": the special missing values {quoted(values, 5)} were read as '
            f"blank, in {len(missing[name]):,} of its rows{others}. To tell them apart, recode "
            "them as ordinary numbers and pass `special=`."
        )
    value_labels = {
        name: {spell(value): words for value, words in labels.items() if words}
        for name, labels in metadata.variable_value_labels.items()
    }
    return Grid.of_table(
        table,
        file.name,
        labels={name: words for name, words in metadata.column_names_to_labels.items() if words},
        value_labels=value_labels,
        coded_columns=frozenset(
            name for name, labels in value_labels.items() if _is_all_labelled(table[name], labels)
        ),
    )


def _read(file: InputFile, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    if encoding:  # pyreadstat does not know all of Python's names, such as latin_1
        name = codecs.lookup(encoding).name
        encoding = _ICONV_NAMES.get(name, name.replace("_", "-"))
    suffix = file.path.suffix.lower()
    package = PACKAGE_BY_SUFFIX[suffix]
    readers = {"SAS": pyreadstat.read_sas7bdat, "Stata": pyreadstat.read_dta}
    reader: Any = _read_xport if suffix == ".xpt" else readers.get(package, pyreadstat.read_sav)
    # A transport file need not state its number of rows, so only its size shows a lost end.
    if suffix == ".xpt" and file.path.stat().st_size % _XPORT_BLOCK_BYTES:
        raise damaged_file_error(file, package, "it is cut short")
    try:
        _, metadata = reader(file.path, encoding=encoding, metadataonly=True)
        n_rows, n_columns = metadata.number_rows or 0, metadata.number_columns
        limits.check_shape(file.name, rows=n_rows, columns=n_columns)
        formats = [each for each in metadata.original_variable_types.values() if each]
        table, metadata = reader(
            file.path,
            encoding=encoding,
            user_missing=True,
            extra_date_formats=_matching_names(_DATE_FORMAT, formats),
            extra_datetime_formats=_matching_names(_TIMESTAMP_FORMAT, formats),
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise RulekitError(
                f"{file}: its text cannot be decoded ({error}). Pass `encoding=`, such as cp1252."
            ) from error
        raise damaged_file_error(file, package, error) from error
    except OverflowError as error:
        raise damaged_file_error(file, package, "a date is out of range") from error
    if not all(metadata.column_names):
        raise damaged_file_error(file, package, "a column has no name")
    return table, metadata


def _read_xport(path: Any, **options: Any) -> Any:
    """Call what `pyreadstat.read_xport` calls, since it does not pass `user_missing` on."""
    from pyreadstat._readstat_parser import parser_entry_point

    return parser_entry_point(path, "xport", **options)


def _matching_names(pattern: re.Pattern[str], formats: list[str]) -> list[str]:
    return sorted({match[0] for match in map(pattern.match, formats) if match})


def _restore_type(column: pd.Series, metadata: Any) -> pd.Series:
    """Give a column the type that it has in the file, which special missing values obscure."""
    stored_type = metadata.readstat_variable_types[column.name]
    if stored_type == "string":
        return column.mask(column == "")
    if column.dtype == object:
        column = column.infer_objects()
    kind = pd.api.types.infer_dtype(column)
    if kind in ("date", "datetime"):
        # Nanoseconds would not reach the customary 9999-12-31.
        return pd.Series(np.array(column.where(column.notna(), None), "datetime64[us]"))
    display_format = metadata.original_variable_types[column.name] or ""
    if months := _MONTHS_IN_STATA_PERIOD.get(display_format[:3]):
        periods = (column.to_numpy(float) * months).astype("timedelta64[M]")
        return pd.Series((_STATA_EPOCH + periods).astype("datetime64[us]"))
    # Stata's default type has single precision, so that 0.1 would arrive as 0.10000000149.
    is_single = stored_type == "float" and kind == "floating"
    return column.astype(np.float32) if is_single else column


def _is_all_labelled(column: pd.Series, labels: dict[str, str]) -> bool:
    """Tell codes, which all have labels, from a quantity in which only 99 or the like has one."""
    return not is_text(column) and set(map(spell, column.dropna().unique())) <= labels.keys()


def read_arff(file: InputFile, encoding: str | None) -> Grid:
    """Read a file of Weka's. SciPy's reader takes no text attributes, accents or sparse rows."""
    data = read_utf8(file, encoding)
    kinds: dict[str, _Kind] = {}
    rows = []
    is_in_header = True
    for number, line in enumerate(map(str.strip, data.decode().split("\n")), start=1):
        try:
            if not line or line.startswith("%"):
                continue
            if not is_in_header:
                rows.append(_read_row(line, list(kinds.values())))
            elif line.lower().startswith("@data"):
                is_in_header = False
            elif not line.lower().startswith("@relation"):
                _declare(line, kinds)
        except (ValueError, IndexError) as error:
            raise damaged_file_error(file, "ARFF", f"line {number}: {error}") from error
    nominal = frozenset(name for name, kind in kinds.items() if isinstance(kind, list))
    table = pd.DataFrame(rows, columns=list(kinds))
    return Grid.of_table(table, file.name, coded_columns=nominal)


def _declare(line: str, kinds: dict[str, _Kind]) -> None:
    match = _ATTRIBUTE.match(line)
    if not match or _unquoted(match[1]) in kinds or (match[3] or "real").lower() not in _TYPES:
        raise ValueError("expected a new attribute that is a number, text, a date or nominal")
    kind = _TYPES[match[3].lower()] if match[3] else list(map(_unquoted, _items(match[2])))
    kinds[_unquoted(match[1])] = kind


def _read_row(line: str, kinds: list[_Kind]) -> list[object]:
    if line.startswith("{") and line.endswith("}"):
        # A sparse row numbers the values that are not 0, or not a nominal attribute's first.
        row = [kind[0] if isinstance(kind, list) else kind(0) for kind in kinds]
        for item in filter(None, _items(line[1:-1])):
            index, value = item.split(maxsplit=1)
            row[int(index)] = _read_value(value, kinds[int(index)])
        return row
    items = _items(line)
    if len(items) != len(kinds):
        raise ValueError(f"it has {len(items)} values for {len(kinds)} attributes")
    return list(map(_read_value, items, kinds))


def _read_value(item: str, kind: _Kind) -> object:
    if item in ("?", ""):
        return None
    text = _unquoted(item)
    if not isinstance(kind, list):
        return kind(text)
    if text not in kind:
        raise ValueError(f'"{text}" is not among the values that its attribute declares')
    return text


def _items(text: str) -> list[str]:
    """Split at the commas that are outside quotation marks."""
    items = _ITEM.findall(text + ",")
    if ",".join(items) != text:
        raise ValueError("a quotation mark is not closed")
    return [item.strip() for item in items]


def _unquoted(item: str) -> str:
    if not item.startswith(("'", '"')):
        return item
    return _ESCAPE.sub(
        lambda each: each[1] or each[0].encode().decode("unicode_escape"), item[1:-1]
    )
