"""A book is exported here as a Python module: its plan as data, and the source that runs it.

Users' text reaches the module only inside the literals ABOUT and BOOK, and never a comment.
"""

import ast
import inspect
import json
import pprint

from rulekit.export.deploy.identity import signoff_shown
from rulekit.io.book_json import book_digest
from rulekit.scoring import decider
from rulekit.scoring.plain_plan import plain_plan
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import lapse_notice
from rulekit.version import __version__

_LINE_LENGTH = 100

_MODULE = '''\
# A {kind} rule book, written by rulekit {version}. To change it, change the book and export again.
"""Decide one applicant with `decide(row)`. This module needs only Python 3.11 or later.

ABOUT says which book this is, and BOOK holds it as data:

- "steps" are tried in order, and the first whose tests all pass names the answer. With none, the
  answer is the "default". A step that names the default stops someone whom a rule cannot judge.
- A "scorecard" answers whoever passes no step. It adds the points of its "rules" to its "base", and
  the first of its "bands" that the score reaches names the answer. Whoever passes an entry of
  "unknown" has no score, and gets the default.
- "answers" are what each rule gives, and "reason_groups" give any reason codes.
- "columns" and "reading" say how values are read.

A level passes a test if it is "in" its list, or "not_in" it. A number passes if it is one of the
"values", or is in one of the "ranges" and not in "except". A blank passes only if the test says
"blank", and text in place of a number only if it says "text".
"""

{imports}

{about}

{book}

# What follows is the same for every book.

{evaluator}


_DECIDER = Decider(BOOK)


def decide(row: Mapping[str, Any]) -> dict[str, Any]:
    """Give the answer for one applicant, from a dict of their values by column.

    None, NaN and "" are blanks. A missing key is no blank, and raises RowError, a ValueError.
    """
    return _DECIDER.decide(row)
'''


def render_python(book: RuleBook) -> bytes:
    about = {"sha256_of_book_json": book_digest(book), **signoff_shown(book)}
    if book.signoff_lapsed:
        about["notice"] = lapse_notice()
    imports, evaluator = _decider_source()
    return _MODULE.format(
        kind=book.kind,
        version=__version__,
        imports=imports,
        about=_assignment("ABOUT", about),
        book=_assignment("BOOK", plain_plan(book.plan)),
        evaluator=evaluator,
    ).encode()


def _decider_source() -> tuple[str, str]:
    """Give the decider's imports, and all that follows them."""
    source = inspect.getsource(decider)
    imports = [
        node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    lines, start, end = source.splitlines(), imports[0].lineno - 1, imports[-1].end_lineno
    return "\n".join(lines[start:end]), "\n".join(lines[end:]).strip()


def _assignment(name: str, data: object) -> str:
    # JSON leaves only built-in types, and the repr of each of those is a literal.
    plain = json.loads(json.dumps(data, allow_nan=False))
    start = f"{name} = "
    text = pprint.pformat(plain, width=_LINE_LENGTH - len(start), compact=True, sort_dicts=False)
    return start + text.replace("\n", "\n" + " " * len(start))
