"""A decision matrix as grids, with which the report, the workbook and the terminal lead."""

from collections.abc import Iterator

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.book.figures import counts_of, later_sample
from rulekit.book.grid import Grid, grid_of, taken_by_policy
from rulekit.export.blocks import Block, Matrix, MatrixCell, Section
from rulekit.export.palette import risk_tint, tint
from rulekit.model.conditions import Condition
from rulekit.model.limits import APPROVE
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name, with_weighting_note
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted, describe, predicate

_FEW_LOANS = 50  # a hold-out's rate of fewer is shown with their number
_THIN_CELL = 20  # loans


def matrix_section(book: RuleBook) -> Section:
    """Give a grid for each segment, and then a note. It is empty if the rules form no grid."""
    grid = grid_of(book)
    blocks: list[Block] = [*_matrices(book, grid), _note(book)] if grid else []
    return Section("matrix", _("Matrix"), blocks, leads=True)


def _matrices(book: RuleBook, grid: Grid) -> Iterator[Matrix]:
    taken = taken_by_policy(book)

    def cell(*bands: Condition | None) -> MatrixCell:
        rule = grid.rule_at(*bands)
        lines = [_("a policy rule decides first")] if rule.id in taken else _figures(book, rule)
        colour = tint(rule.decision) if rule.is_held(book.schema) else risk_tint(book, rule)
        return MatrixCell(rule.id, rule.decision or "", colour, list(lines))

    down, across = (book.schema[bands[0].column] for bands in (grid.rows, grid.columns))
    for segment in grid.segments:
        title = _("{rows} by {columns}", rows=down.title, columns=across.title)
        if segment:
            where = describe(segment, book.schema[segment.column])
            title = _("{matrix}, where {segment}", matrix=title, segment=where)
        yield Matrix(
            title,
            rows_title=down.title,
            columns_title=across.title,
            rows=[predicate(band, down) for band in grid.rows],
            columns=[predicate(band, across) for band in grid.columns],
            cells=[[cell(segment, row, column) for column in grid.columns] for row in grid.rows],
        )


def _figures(book: RuleBook, rule: Rule) -> Iterator[str]:
    if rule.terms:
        yield terms_text(rule)
    counts, later = counts_of(book, rule), later_sample(book)
    if counts is None:
        yield _("not counted since the last edit")
    elif not counts.weight:
        yield _("no loans")
    else:
        yield counted(counts.n_rows, "loan")
        yield _("{rate} bad", rate=percent(counts.bad_rate))
        if money := counts.money():
            yield _("{amount} lent", amount=decimal(money["exposure"], 0))
        yield _("expected {rate}", rate=percent(rule.risk))
    held_out = counts_of(book, rule, later) if later else None
    if later and held_out and held_out.weight:
        rate = percent(held_out.bad_rate)
        if held_out.n_rows < _FEW_LOANS:
            rate = _("{rate} of {rows}", rate=percent(held_out.bad_rate, 0), rows=held_out.n_rows)
        yield f"{sample_name(later).lower()} {rate}"


def _note(book: RuleBook) -> str:
    sentences = []
    if book.overrides:
        message = _("The policy rules {rules} are tried first, and their loans are in no cell.")
        sentences.append(message.format(rules=listed([rule.id for rule in book.overrides])))
    sentences.append(
        _(
            "Loans, bad rates and amounts are from the {sample} sample. The expected bad rate, on "
            "which cut-offs are set, also draws on the cell's neighbours. An applicant who fits no "
            "cell is referred.",
            sample=sample_name(book.main_sample).lower(),
        )
    )
    if any(rule.is_held(book.schema) for rule in book.rules):
        sentences.append(_("Cut-offs never change the cells for blanks."))
    approvals = {each.id: counts_of(book, each) for each in book.rules if each.severity == APPROVE}
    if thin := [name for name, own in approvals.items() if own and own.n_rows < _THIN_CELL]:
        message = _(
            "The approval of {rules} rests on neighbouring cells, since each has under {n} loans. "
            "Cut-offs approve an empty cell only if they approve a riskier cell that has loans."
        )
        sentences.append(message.format(rules=listed(thin), n=_THIN_CELL))
    return with_weighting_note(" ".join(sentences), weighted_by(book.schema))
