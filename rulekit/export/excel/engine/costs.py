"""Formulas that test an applicant's inputs against every line of the Edit sheet at once.

Each gives an array with a row for each line, down to the last one that is filled.
"""


def for_each_line(name: str, column: str) -> str:
    """Pick from an array of the applicant's inputs the one that each line tests."""
    return f"LOOKUP({name}_filled_at,TRANSPOSE({name}place_n),[{column}])"


def line_places(name: str) -> str:
    """Give the place in `line_digits` for the sort of the value, and its side of the limit."""
    value = for_each_line(name, "values")
    return f"{for_each_line(name, 'sorts')}+({value}>filled_limit)-({value}<filled_limit)"


def line_digits(name: str) -> str:
    """Give the digit that says whether the condition is true, unknown or false."""
    is_listed = f"ISNUMBER(FIND({for_each_line(name, 'keys')},filled_list))"
    return f"MID(filled_digits,{line_places(name)}+3*{is_listed},1)"
