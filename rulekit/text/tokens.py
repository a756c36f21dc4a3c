"""A condition's text is cut into tokens here, and parsed with sqlglot.

Only the tokens of our subset of SQL get as far as the parser. Every other word is a column's name,
even one such as Time or Limit, which SQL reserves.
"""

import itertools
import re
from decimal import Decimal

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from rulekit._utils.values import NUMERAL
from rulekit.errors import RulekitError
from rulekit.text.wording import KEYWORDS, PLAIN_NAME

MOST_CHARACTERS = 20_000
MOST_NESTING = 20
_MOST_OPERATORS = 400

_SHOWN_CHARACTERS = 40  # on each side of a fault
_TYPOGRAPHY = str.maketrans(
    {
        "‘": "'",
        "’": "'",
        "“": '"',
        "”": '"',
        "≥": ">=",
        "≤": "<=",
        "≠": "<>",
        "−": "-",
        "\u00a0": " ",
    }
)
_QUOTED = re.compile(r"""('[^']*'?|"[^"]*"?|`[^`]*`?)""")
_SYMBOLS = {"(", ")", ",", "+", "-", "*", "/", "=", "==", "!=", "<>", "<", "<=", ">", ">="}
_VALUES = (TokenType.NUMBER, TokenType.STRING, TokenType.IDENTIFIER)
_LIST_MARKS = (TokenType.L_PAREN, TokenType.COMMA)
_PREFIXES = (TokenType.NOT, TokenType.DASH, TokenType.PLUS)
_ADVICE = {
    **dict.fromkeys(["&", "&&"], "Write AND."),
    **dict.fromkeys(["|", "||"], "Write OR."),
    **dict.fromkeys(["~", "!"], "Write NOT."),
    **dict.fromkeys(["[", "]"], "Write a list in round brackets."),
    "=>": "Write >=.",
    ":": "To give a rule an id, use a table or TOML.",
}
_ONLY_THE_CONDITION = "write the condition alone. A decision goes in a table or in TOML."
# Words of other languages, which are read as names and so show as a missing operator.
_WORD_ADVICE = {
    **dict.fromkeys(["IF", "WHEN", "WHERE", "THEN", "CASE"], _ONLY_THE_CONDITION),
    **dict.fromkeys(["LIKE", "CONTAINS"], "patterns cannot be used. List the levels with IN."),
}
_PLAIN_NUMBER = "Write a number in full, as 20000 or 0.4, with no currency or commas."
_CURRENCY = re.compile(r"[$€£¥]")


class _Tokenizer(Tokenizer):
    IDENTIFIERS = ['"', "`"]  # noqa: RUF012
    COMMANDS = set()  # noqa: RUF012


class Source:
    """The text of one condition or formula. `place` says where it stands, for messages."""

    def __init__(self, text: str, place: str) -> None:
        self.place = place
        self.text = text if text.isascii() else _without_typography(text)
        self._percentages: set[int] = set()  # where each starts

    def is_percentage(self, node: exp.Expr) -> bool:
        return node.meta.get("start") in self._percentages

    def span_of_constant(self, node: exp.Expr) -> tuple[int, int] | None:
        """Find a typed level, or a number with any minus before it. Arithmetic has no span."""
        literal = node.this if isinstance(node, exp.Neg) else node
        if not isinstance(literal, exp.Literal) or "start" not in literal.meta:
            return None
        start = literal.meta["start"]
        return (start if literal is node else self.text.rindex("-", 0, start)), literal.meta[
            "end"
        ] + 1

    def error(self, problem: str, at: int | exp.Expr | None = None) -> RulekitError:
        """Describe a fault, and point at the character or the part of the text that has it."""
        if isinstance(at, exp.Expr):
            starts = [node.meta["start"] for node in at.walk() if "start" in node.meta]
            at = min(starts, default=None)
        if at is None:
            return RulekitError(f"{self.place}: {problem}")
        start = max(at - _SHOWN_CHARACTERS, 0)
        shown = "".join(
            each if each.isprintable() else " "
            for each in self.text[start : at + _SHOWN_CHARACTERS]
        )
        pointer = " " * (at - start) + "^"
        return RulekitError(f"{self.place}, character {at + 1}: {problem}\n  {shown}\n  {pointer}")

    def parse(self) -> exp.Expr:
        if len(self.text) > MOST_CHARACTERS:
            raise self.error(f"it is longer than {MOST_CHARACTERS:,} characters.")
        tokens = self._tokens()
        if not tokens:
            raise self.error("it is empty.")
        self._check_neighbours(tokens)
        self._check_nesting(tokens)
        try:
            [parsed] = Parser().parse_into(exp.Condition, tokens, self.text)
        except ParseError as error:
            at = len(error.errors[0].get("start_context") or "")
            at = self.text.find(error.errors[0].get("highlight") or "", at)
            problem = "something is missing or out of place here."
            if re.search(r"\d,\d", self.text[max(at - 1, 0) : at + 2]):
                problem += f" {_PLAIN_NUMBER}"
            raise self.error(problem, max(at, 0)) from None
        if parsed is None:
            raise self.error("this is not a condition.", 0)
        return parsed

    def _tokens(self) -> list[Token]:
        try:
            raw = _Tokenizer().tokenize(self.text)
        except TokenError:
            raise self.error("a quotation mark or a comment is not closed.") from None
        tokens: list[Token] = []
        position = 0
        for token in raw:
            if token.start < position:
                continue  # a part of the name or number before it
            if self.text[position : token.start].strip():
                raise self.error("a condition cannot hold a comment.", position)
            token = self._as_ours(token)
            tokens.append(token)
            position = token.end + 1
        if self.text[position:].strip():
            raise self.error("a condition cannot hold a comment.", position)
        return tokens

    def _as_ours(self, token: Token) -> Token:
        """Give the token that starts here in our language, which may be longer than SQL's."""
        start = token.start
        if self.text[start] in "'\"`":
            return token
        if name := PLAIN_NAME.match(self.text, start):
            word = name[0].upper()
            kind = TokenType[word] if word in KEYWORDS else TokenType.IDENTIFIER
            return Token(kind, name[0], token.line, token.col, start, name.end() - 1)
        if self.text[start] not in "+-" and (numeral := NUMERAL.match(self.text, start)):
            digits, end = numeral[0], numeral.end()
            if len(numeral[2] or "") > len("e-300"):
                raise self.error("this number is too large or too small.", start)
            if self.text[end:].lstrip(" ").startswith("%"):
                digits, end = str(Decimal(digits).scaleb(-2)), self.text.index("%", end) + 1
                self._percentages.add(start)
            elif PLAIN_NAME.match(self.text, end):
                raise self.error(
                    f"this is no number. {_PLAIN_NUMBER} Put a name that starts with a digit in "
                    "double quotes.",
                    start,
                )
            return Token(TokenType.NUMBER, digits, token.line, token.col, start, end - 1)
        if token.text not in _SYMBOLS:
            advice = _PLAIN_NUMBER if _CURRENCY.match(token.text) else _ADVICE.get(token.text, "")
            raise self.error(f"{token.text} cannot be used in a condition. {advice}".strip(), start)
        return token

    def _check_neighbours(self, tokens: list[Token]) -> None:
        """Refuse two tokens in a row that the parser would misread."""
        for before, token in itertools.pairwise(tokens):
            if before.token_type is TokenType.IDENTIFIER and token.token_type is TokenType.L_PAREN:
                raise self.error("a condition cannot call a function.", before.start)
            if before.token_type in (*_VALUES, TokenType.R_PAREN) and token.token_type in _VALUES:
                for word in (before, token):
                    if advice := _WORD_ADVICE.get(self.text[word.start : word.end + 1].upper()):
                        raise self.error(advice, word.start)
                problem = "an operator is missing. A name with spaces needs double quotes."
                if before.token_type is not TokenType.IDENTIFIER:
                    problem = "an operator is missing, such as AND or OR."
                raise self.error(problem, token.start)
            if before.token_type in (TokenType.COMMA, TokenType.L_PAREN, TokenType.IN):
                follows_comma = before.token_type is TokenType.COMMA
                if token.token_type is TokenType.COMMA or (follows_comma and token.text == ")"):
                    raise self.error("a value is missing here.", token.start)

    def _check_nesting(self, tokens: list[Token]) -> None:
        """Refuse unpaired brackets, and what the parser would need too deep a stack for."""
        opened: list[int] = []
        n_prefixes = n_operators = 0
        previous = None
        for token in tokens:
            if token.token_type is TokenType.L_PAREN:
                opened.append(token.start)
            elif token.token_type is TokenType.R_PAREN:
                if not opened:
                    raise self.error("this bracket was not opened.", token.start)
                opened.pop()
            elif token.token_type in _PREFIXES:
                n_prefixes += 1
            else:
                n_prefixes = 0
            is_sign = token.token_type is TokenType.DASH and previous in _LIST_MARKS
            if not is_sign and token.token_type not in (*_VALUES, TokenType.COMMA):
                n_operators += 1
            previous = token.token_type
            if len(opened) + n_prefixes > MOST_NESTING:
                raise self.error(f"it is nested more than {MOST_NESTING} deep.", token.start)
            if n_operators > _MOST_OPERATORS:
                raise self.error(f"it has more than {_MOST_OPERATORS} operators.", token.start)
        if opened:
            raise self.error("this bracket is not closed.", opened[-1])


def _without_typography(text: str) -> str:
    """Undo a word processor's quotes and symbols, except inside straight quotes."""
    pieces = _QUOTED.split(text)  # every second piece is a quoted one
    pieces[::2] = [piece.translate(_TYPOGRAPHY) for piece in pieces[::2]]
    return "".join(pieces)
