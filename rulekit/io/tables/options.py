"""What the user may say about a file, so that it need not be worked out."""

from dataclasses import dataclass

from rulekit.errors import RulekitError

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class Options:
    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            mark = self.delimiter = _DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
                raise _refusal("--delimiter", 'one ASCII character, such as ";", or "tab"', mark)
        if self.decimal not in (None, ".", ","):
            raise _refusal("--decimal", '"." or ","', self.decimal)
        if self.date_order not in (None, "dmy", "mdy"):
            raise _refusal("--date-order", "dmy or mdy", self.date_order)
        row = self.header_row
        if row is not None and (not isinstance(row, int) or row < 1):
            raise _refusal("--header-row", "a row number, counted from 1", row)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise _refusal(
                    "--encoding", "an encoding's name, such as utf-8 or cp1252", self.encoding
                ) from None


def _refusal(flag: str, allowed: str, given: object) -> RulekitError:
    return RulekitError(f'{flag} must be {allowed}, not "{given}".')
