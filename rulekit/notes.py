"""What a reader should know about the data behind a book, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from rulekit.counts import TRAIN
from rulekit.errors import quoted
from rulekit.figures import figures_of, is_current
from rulekit.listing import sample_name
from rulekit.provenance import LeftOut
from rulekit.rules import RuleBook
from rulekit.values import spell
from rulekit.wording import counted, listed, percent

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
    if any(not is_current(book, each) for each in book.samples.values()):
        yield Note(
            "Some figures are missing, because the rules were edited after they were counted. "
            "`rulekit check --data` counts them again.",
            serious=True,
        )
    elif book.provenance.edited:
        yield Note(
            "The rules were edited by hand. If the edits drew on the hold-out's figures, those now "
            "flatter the book.",
            warns=False,
        )
    if not book.used_columns:
        yield Note("No split met the limits, so one rule covers everyone.", serious=True)
    yield from _outcome_notes(book)
    yield from _risk_notes(book)
    for name, codes in book.provenance.likely_codes.items():
        if name in book.used_columns:
            listing = ", ".join(map(spell, codes))
            yield Note(f'"{name}" often holds {listing}. If that is a code, list it in special.')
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


def _risk_notes(book: RuleBook) -> Iterator[Note]:
    """Rules whose own loans clearly contradict the decision that their risk gave them."""
    if not book.cutoffs or book.scale:
        return
    limit = book.cutoffs.approve
    for rule in book.rules:
        figures = figures_of(book, rule)
        if (
            figures.bad_rate_low > limit
            if rule.decision == "approve"
            else figures.bad_rate_high < limit
        ):
            shared = [each.id for each in book.rules if each.risk == rule.risk and each != rule]
            cause = "it leans on the wider group that it came from"
            if shared and any(column.monotone for column in book.schema.columns):
                cause = f"a monotone constraint makes it share the risk of {listed(shared)}"
            yield Note(
                f"{rule.id} {rule.decision}s although {percent(figures.bad_rate)} of its loans "
                f"went bad: {cause}.",
                serious=rule.decision == "approve",
            )


def _outcome_notes(book: RuleBook) -> Iterator[Note]:
    target = book.schema.target
    if target.bad is not None and len(good := target.good_labels) > 1:
        bad = quoted([target.bad, *target.also_bad])
        yield Note(f"Bad means only {bad}, so {quoted(good)} all count as good.", serious=True)
    for name, sample in book.samples.items():
        if sample.no_outcome:
            where = "" if name == TRAIN else f" of the {sample_name(name).lower()} sample"
            rows = counted(sample.no_outcome, "row")
            yield Note(f'Left out {rows}{where} with no outcome in "{target.name}".')
