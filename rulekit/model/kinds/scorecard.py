"""A scorecard is a points book whose rules are bins, of which one matches in each column."""

from collections.abc import Iterator

from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.model.book import Book, Rule
from rulekit.model.card import bins_by_column, card_columns, column_heading
from rulekit.model.kinds.base import ColumnGap
from rulekit.model.kinds.points import PointsKind, scale_of
from rulekit.model.regions import Space, overlapping_pairs
from rulekit.model.steps import Scorecard


class ScorecardKind(PointsKind):
    has_bins = True

    def compile_rules(self, book: Book) -> Scorecard:
        """A value in two bins or in none would get points that nobody chose, so it is refused."""
        if overlap := next(self.overlaps(book), None):
            raise RulekitError(
                f"Bins {' and '.join(overlap)} overlap, so some applicants would get the points of "
                "both. `rulekit check` shows who. Change one of the bins."
            )
        if gap := next(self.column_gaps(book), None):
            raise RulekitError(
                f'Some values of "{gap.column}" are in no bin, so they would get no points. '
                "`rulekit check` shows which. Widen a bin, or add one."
            )
        return super().compile_rules(book)

    def overlaps(self, book: Book) -> Iterator[tuple[str, str]]:
        for bins in bins_by_column(book).values():
            for first, second in overlapping_pairs(book.schema, [rule.conditions for rule in bins]):
                yield bins[first].id, bins[second].id

    def column_gaps(self, book: Book) -> Iterator[ColumnGap]:
        """A blank that leaves a bin unknown is in no gap, because that applicant is referred."""
        for name, bins in bins_by_column(book).items():
            space = Space(book.schema, [rule.conditions[0] for rule in bins])
            covered = [space.open_region(rule.conditions) for rule in bins]
            for gap in space.outside(space.everything, covered):
                yield ColumnGap(name, space.example(gap)[name])

    def _hit_policy_message(self) -> str:
        return _(
            "Start from {base} points, and add those of one bin in each column. The band of the "
            "total decides. At {score} points the odds are {odds} good to 1 bad, and they double "
            "every {double} points."
        )

    def outline_groups(self, book: Book) -> list[tuple[str, tuple[Rule, ...]]]:
        start = _("Start from {base} points", base=scale_of(book).base)
        groups = [(start, tuple(rule for rule in book.rules if not rule.conditions))]
        groups += [(column_heading(column), column.rules) for column in card_columns(book)]
        return [*groups, (_("The band of the total decides"), book.bands)]

    def how_it_is_learned(self) -> list[str]:
        return [
            _(
                "Columns and cuts were added one at a time, to follow the guide most closely. A "
                "logistic regression of the outcome was then fitted on each column's weight of "
                "evidence (WoE). A bin's points are its WoE times its column's coefficient, scaled "
                "and rounded."
            )
        ]
