"""The rule book as users hold it: the model's data, with the methods that apply and print it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

import pandas as pd

from rulekit._utils.formatting import listed
from rulekit._utils.language import use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import as_pandas, is_spark
from rulekit.book.data import Book, content_digest, with_named_levels
from rulekit.book.figures import card_columns, counts_of, figures_of
from rulekit.book.integrity import check_book, typed_fields
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.model.counts import TRAIN, Z95
from rulekit.model.provenance import FittedColumn
from rulekit.model.risk_estimates import bounded_risk
from rulekit.model.signoff import Signature, Signoff, approvals_in, without_approvals
from rulekit.rules import Rule
from rulekit.scoring.adverse_reasons import adverse_reasons
from rulekit.scoring.decider import Decider, RowError
from rulekit.scoring.deciding import as_frame, decide
from rulekit.scoring.plain_plan import plain_plan
from rulekit.scoring.plan import DecisionPlan, compile_plan
from rulekit.text import listing
from rulekit.text.listing import bin_words
from rulekit.text.loan_terms import terms_text
from rulekit.text.written import when_text

Frame = TypeVar("Frame")

_NEED_A_BAD_LABEL = [
    "decision",
    "bads",
    "bad_rate",
    "bad_rate_low",
    "bad_rate_high",
    "capture",
    "risk",
]
_CARD_HEADINGS = [
    *("column", "bin", "rule", "points"),
    *("rows", "coverage", "bads", "bad_rate", "woe", "iv"),
]


class FittedTree(Protocol):
    """A `C45Classifier`. It flattens itself, so that this module need not import the learner."""

    def _to_book(self, X: Any, y: Any, bad: object, sample_weight: Any) -> "RuleBook": ...


@dataclass(frozen=True, repr=False)
class RuleBook(Book, ShownInNotebook):
    """Rules that give every applicant one answer. Make one with `learn`, `from_tree` or `load`.

    `overrides` are tried first, in order. Then, by `kind`, exactly one of the `rules` matches
    ("tree"), or the first match wins ("list"), or the points of all matches add up to a score that
    falls in one of the `bands` ("points", or "scorecard" if one rule matches for each column). An
    applicant whom the rules cannot judge gets `default`.
    """

    def __post_init__(self) -> None:
        own_signature = self.signoff.signature if isinstance(self.signoff, Signoff) else None
        vars(self).update(typed_fields(self))
        schema = self.schema.with_each(lambda column: with_named_levels(column, self.all_rules))
        vars(self)["schema"] = schema
        check_book(self)
        self._give_policy_risks()
        self._bind_signoff(own_signature or self.signature)

    def _give_policy_risks(self) -> None:
        """An override with no risk gets its smoothed bad rate or, uncounted, the portfolio's."""

        def risk_of(rule: Rule) -> float | None:
            if self.has_bad_rates and (counts := counts_of(self, rule)):
                return bounded_risk(self.samples[self.main_sample].total, counts)
            return self.default.risk

        vars(self)["overrides"] = tuple(
            replace(rule, risk=risk_of(rule)) if rule.risk is None else rule
            for rule in self.overrides
        )

    def _bind_signoff(self, earlier: Signature | None) -> None:
        """Bind new approvals to this content, and drop any that were given for other content."""
        signoff, has_lapsed = Signoff(self.signoff), self.signoff_lapsed
        if approvals := approvals_in(signoff):
            content = content_digest(self)
            if earlier and earlier.content == content_digest(self, policy_risks=False):
                content = earlier.content
            has_lapsed = bool(earlier and earlier.covers(signoff) and earlier.content != content)
            if has_lapsed:
                warn("The book has changed since it was signed, so its sign-off was dropped.")
                signoff = Signoff(without_approvals(signoff))
            else:
                signoff.signature = Signature(approvals, content)
        vars(self).update(signoff=signoff, signature=signoff.signature, signoff_lapsed=has_lapsed)

    @classmethod
    def from_tree(
        cls, tree: FittedTree, X: Any, y: Any, *, bad: object = None, sample_weight: Any = None
    ) -> "RuleBook":
        """Flatten a fitted `C45Classifier`'s paths into rules, and count them on X and y."""
        if not hasattr(tree, "nodes_"):
            raise RulekitError("from_tree needs a rulekit.C45Classifier that has been fitted.")
        return tree._to_book(X, y, bad, sample_weight)

    @cached_property
    def plan(self) -> DecisionPlan:
        """The compiled book, which every engine translates. It is not a public interface."""
        return compile_plan(self)

    @cached_property
    def overlap(self) -> tuple[str, str] | None:
        """Two rules of a tree, or two bins of a column, that one applicant could match."""
        return next(kind_of(self).overlaps(self), None)

    @property
    def can_decide(self) -> bool:
        """An edit may leave an overlap, or a gap in a scorecard, and `apply` then refuses."""
        return not self.overlap and not any(kind_of(self).column_gaps(self))

    def apply(self, table: Frame, *, reasons: bool = False, prefix: str = "") -> Frame:
        """Decide every row: `rule`, `decision`, `risk`, `reason` and `note`, on the same index.

        A points book adds `score`, and loan terms add a column each. A book with no bad label gives
        `outcome` in place of `decision` and `risk`. `reasons` adds `reason_1` to `reason_4`: the
        principal reasons of those not approved, the weightiest first. If the book has reason codes,
        it adds `reason_code_1` to `reason_code_4` too. `prefix` goes before each of these names.

        A Spark DataFrame has no index, so it comes back with its own columns and then the
        answers, without `note`. There, `reasons` adds the codes alone.
        """
        warn_of_uncounted_risks(self)
        if is_spark(table):
            from rulekit.scoring.sql.query import apply_in_spark

            if reasons and not self.reason_codes:
                raise RulekitError(
                    "In Spark there is `reason` only. For `reasons`, use mapInPandas."
                )
            return cast(Frame, apply_in_spark(self.plan, table, prefix, with_codes=reasons))
        rows = as_pandas(table)
        with use_language(self.lang):
            decisions = decide(self.plan, rows)
            answers = as_frame(decisions, rows.index)
            if reasons:
                answers = answers.assign(**adverse_reasons(self, decisions))
        return cast(Frame, answers.add_prefix(prefix) if prefix else answers)

    def decide(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Decide one applicant, from a dict of their values by column, in microseconds.

        The answer is a dict of what `apply` gives, without `note`, and with `reason_code_1` to
        `reason_code_4` if the book has reason codes. A score or a loan term that the applicant
        lacks is None. A missing key is an error, so give None for a blank.
        """
        try:
            return self._decider.decide(row)
        except RowError as error:
            raise RulekitError(str(error)) from None

    @cached_property
    def _decider(self) -> Decider:
        warn_of_uncounted_risks(self)
        return Decider(plain_plan(self.plan))

    def to_frame(self, sample: str | None = None) -> pd.DataFrame:
        """Give a row for each rule, the default last, with its figures in training or `sample`."""
        self._require_sample(sample)
        with use_language(self.lang):
            frame = pd.DataFrame(
                {
                    "rule": rule.id,
                    "conditions": listing.conditions_text(self, rule),
                    "points": rule.points,
                    "outcome": rule.outcome,
                    "decision": rule.decision,
                    "risk": math.nan if rule.risk is None else rule.risk,
                    **asdict(figures_of(self, rule, sample)),
                    "reason": rule.reason,
                    "terms": terms_text(rule),
                    "when": when_text(rule.sides, self.schema),
                    **(counts.money() if (counts := counts_of(self, rule, sample)) else {}),
                }
                for rule in self.all_rules
            )
        if kind_of(self).has_score:
            frame = frame.astype({"points": "Int64"})
        else:
            frame = frame.drop(columns="points")
        if not self.term_types:
            frame = frame.drop(columns="terms")
        return frame if self.has_decisions else frame.drop(columns=_NEED_A_BAD_LABEL)

    def to_card(self, sample: str | None = None) -> pd.DataFrame:
        """Give a row for each bin of a scorecard, with its figures in training or `sample`.

        `iv` is the information value of the bin's whole column.
        """
        if not kind_of(self).has_bins:
            raise RulekitError(f'to_card is for kind "scorecard", not "{self.kind}". Use to_frame.')
        self._require_sample(sample)
        with use_language(self.lang):
            rows = [
                {
                    "column": column.column.name,
                    "bin": bin_words(column, each),
                    "rule": each.rule.id,
                    "points": each.rule.points,
                    **asdict(each.figures),
                    "woe": each.woe,
                    "iv": column.iv,
                }
                for column in card_columns(self, sample)
                for each in column.bins
            ]
        return pd.DataFrame(rows, columns=_CARD_HEADINGS)

    def to_coefficients(self) -> pd.DataFrame:
        """Give each column's `coefficient` in a scorecard, its 95% interval and its `vif`.

        They are of the logistic regression of good against bad on each column's WoE, as it was
        fitted before any edit. The interval, `low` to `high`, is too narrow in that it does not
        allow for the bins having been chosen on the same loans.
        """
        fitted = self._regression()
        frame = pd.DataFrame(map(asdict, fitted), columns=["coefficient", "std_error", "vif"])
        margin = Z95 * frame["std_error"]
        frame.insert(2, "low", frame["coefficient"] - margin)
        frame.insert(3, "high", frame["coefficient"] + margin)
        return frame.set_axis(pd.Index([each.name for each in fitted], name="column"))

    def to_correlations(self) -> pd.DataFrame:
        """Give the correlation between the WoE of each two columns, as a scorecard was fitted."""
        fitted = self._regression()
        names = pd.Index([each.name for each in fitted], name="column")
        return pd.DataFrame([each.correlations for each in fitted], names, names.rename(None))

    def _regression(self) -> tuple[FittedColumn, ...]:
        if not self.provenance.regression:
            raise RulekitError(
                'This book has no regression on record. Learn one with `kind="scorecard"`.'
            )
        return self.provenance.regression

    def _require_sample(self, sample: str | None) -> None:
        if sample not in (None, TRAIN) and sample not in self.samples:
            hint = suggestion(sample, self.samples)
            raise RulekitError(f'The book has no counts for a sample "{sample}". {hint}')

    def __getstate__(self) -> dict[str, Any]:
        """The plan and all else that is cached stay out, so that a later release may change it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Complete an unpickled book as a new one is, since earlier pickles lack these parts."""
        vars(self).update(state)
        self._give_policy_risks()
        self._bind_signoff(self.signature)

    def __str__(self) -> str:
        with use_language(self.lang):
            return listing.book_text(self)

    def __repr__(self) -> str:
        return f"<RuleBook: {len(self.rules)} {self.kind} rules for {self.schema.target.name!r}>"


def require_book(book: object) -> None:
    if not isinstance(book, RuleBook):
        raise RulekitError(
            f"Expected a RuleBook, and got {type(book).__name__}. Pass a result's `.book`, or open "
            "a file with `rulekit.load`."
        )


def warn_of_uncounted_risks(book: RuleBook) -> None:
    if book.awaiting_risk:
        warn(
            f"The risk of {listed(book.awaiting_risk)} is only the portfolio's, until the "
            "edited rules are counted. `rulekit check --data` does that, and finds any faults."
        )
