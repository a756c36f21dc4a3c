"""What a reader should know about the data behind a book, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from rulekit.counts import TRAIN
from rulekit.errors import quoted
from rulekit.listing import sample_name
from rulekit.provenance import LeftOut
from rulekit.rules import RuleBook
from rulekit.values import spell
from rulekit.wording import counted

LEFT_OUT: dict[LeftOut, str] = {
    "excluded": "excluded on request",
    "identifier": "an identifier",
    "date": "a date",
    "free_text": "free text",
    "constant": "the same in every row",
    "rare_levels": "no level is common enough",
    "weak": "not among the best columns",
}


@dataclass(frozen=True)
class Note:
    """`warns` marks what the user did not ask for. `serious` belongs on the first page."""

    text: str
    warns: bool = True
    serious: bool = False


def data_notes(book: RuleBook) -> Iterator[Note]:
    for name in book.provenance.suspicious:
        yield Note(
            f'"{name}" predicts the outcome suspiciously well. If it was not known when the '
            "decision was made, exclude it.",
            serious=name in book.used_columns,
        )
    if not book.used_columns:
        yield Note("No split met the limits, so one rule covers everyone.", serious=True)
    yield from _outcome_notes(book)
    for reason, words in LEFT_OUT.items():
        names = [name for name, why in book.provenance.left_out.items() if why == reason]
        if names:
            remedy = " To use one, name it in keep." * (reason in ("identifier", "free_text"))
            asked = reason in ("excluded", "weak")
            yield Note(f"Left out {quoted(names)}: {words}.{remedy}", warns=not asked)
    if pooled := [column.name for column in book.schema.columns if column.pooled]:
        yield Note(
            f'Pooled the rare levels of {quoted(pooled)} as "any other", which takes new ones too.'
        )


def _outcome_notes(book: RuleBook) -> Iterator[Note]:
    target = book.schema.target
    if target.bad is not None and len(target.labels) > 2:
        good = [label for label in target.labels if spell(label) != spell(target.bad)]
        yield Note(
            f'Only "{target.bad}" counts as bad: {quoted(good)} count as good.', serious=True
        )
    for name, sample in book.samples.items():
        if sample.no_outcome:
            where = "" if name == TRAIN else f" of the {sample_name(name).lower()} sample"
            rows = counted(sample.no_outcome, "row")
            yield Note(f'Left out {rows}{where} with no outcome in "{target.name}".')
