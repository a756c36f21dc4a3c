"""`backtest` tries written rules on past loans: what each catches, and what it costs."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomlkit

from rulekit._utils.language import Language, use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import as_pandas, matched_names, named_columns, require_columns
from rulekit.analysis.evaluation.evaluate import evaluate_tables
from rulekit.analysis.evaluation.rejects import Rejects
from rulekit.analysis.hits import NO_RULE, Hits, Sweep, TableHits
from rulekit.analysis.holdout import refuse_overlap
from rulekit.analysis.metrics import RATES
from rulekit.analysis.remote_hits import RemoteHits, read_remote_hits
from rulekit.book.column_styles import Styles
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError, suggestion
from rulekit.learning.column_settings import with_column_figures
from rulekit.learning.notes import cautions_on_traits
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.reason_codes import with_reasons
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import policy_book, with_policy_risks
from rulekit.model.counts import TEST, TRAIN, Counts, ratio
from rulekit.model.limits import APPROVE
from rulekit.model.provenance import Provenance
from rulekit.model.risk import DECISIONS, path_risk
from rulekit.model.schema import Decision
from rulekit.model.tally import with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import BACKTEST_SETTINGS, COLUMN_SETTINGS, SETTINGS, WrittenRule
from rulekit.text.written import column_settings, when_text

Row = dict[str, Any]

_EMPTY_HEADINGS = ("rule", "when", "hits", "unique_hits", "sequential_hits", "bad_rate", "lift")
_HOLD_OUT_FIGURES = (
    "hits",
    "unique_hits",
    "sequential_hits",
    "bads",
    "bad_rate",
    "sequential_bad_rate",
    "added_hits",
    "added_bad_rate",
    "approval_rate",
    "lift",
    "exposure",
)
# The names that the figures of each decision have.
GIVEN: dict[Decision, str] = {"approve": "approved", "refer": "referred", "decline": "declined"}
_SUMS = ("bads", "exposure", "bad_exposure", "loss")
_TOTALS = ("bads", "bad_rate", "exposure", "bad_exposure", "bad_rate_by_amount", "loss")
_LEAST_KNOWN = 0.5  # of the share of today's approvals that have an outcome
_CHANGES = {"approve": "approvals", "refer": "referrals", "decline": "declines"}


@dataclass(frozen=True, repr=False)
class Backtest(ShownInNotebook):
    """The result of `backtest`. docs/policy.md defines each figure, and each is counted when asked.

    `rules` has a row for each rule, in order. `summary` has one for each sample. `overlap` counts
    the rows that each two rules share, `sweeps` moves each threshold, and `groups` has the rules
    by month or segment. `book` approves whoever passes. With a `weight`, every figure is weighted.
    `rejects` is what the rules would do with past rejects, if a job was given any.
    """

    _settings: Settings = field(compare=False)
    _train: Hits
    _test: Hits | None
    _with_column_figures: Callable[[RuleBook], RuleBook] = field(compare=False)
    by: str | None
    rejects: Rejects | None = field(default=None, compare=False)

    @property
    def has_outcomes(self) -> bool:
        return self._train.schema.target.is_observed

    @property
    def lang(self) -> Language:
        return self._settings.lang

    @property
    def cautions(self) -> list[str]:
        """Name the rules that use a column which looks like a protected trait."""
        with use_language(self.lang):
            return list(cautions_on_traits(self._train.schema, self._train.rules).values())

    @property
    def exposure(self) -> str | None:
        return self._train.schema.exposure

    @property
    def weight(self) -> str | None:
        return self._train.schema.weight

    @cached_property
    def rules(self) -> pd.DataFrame:
        table = _rules_table(self._train)
        if self._test is not None:
            later = _rules_table(self._test).filter(_HOLD_OUT_FIGURES)
            table = pd.concat([table, later.add_prefix("test_")], axis=1)
        needs = [tomlkit.dumps(self._column_settings([rule])).strip() for rule in self._train.rules]
        return table.assign(**{COLUMN_SETTINGS: needs}) if any(needs) else table

    @cached_property
    def summary(self) -> pd.DataFrame:
        rows = ({"sample": name, **_summary_row(hits)} for name, hits in self._samples.items())
        return pd.DataFrame(rows)

    @cached_property
    def overlap(self) -> pd.DataFrame:
        ids = [rule.id for rule in self._train.rules]
        return pd.DataFrame(self._train.overlap(), index=ids, columns=ids)

    @cached_property
    def sweeps(self) -> pd.DataFrame:
        return pd.DataFrame(_sweep_rows(self._train))

    @cached_property
    def groups(self) -> pd.DataFrame:
        return pd.DataFrame(_group_rows(self._train)) if self.by else pd.DataFrame()

    @cached_property
    def book(self) -> RuleBook:
        if not self.has_outcomes:
            raise RulekitError(
                "A book states each rule's risk, so it needs outcomes. Give `target=` and `bad=`."
            )
        settings, hits = self._settings, self._train
        everyone = with_known_outcome(hits.total)
        passing = with_known_outcome(hits.ledger.count(hits.answers.stop == NO_RULE))
        with use_language(self.lang):
            book = policy_book(
                hits.schema,
                hits.rules,
                passing_risk=path_risk([everyone, passing]),
                portfolio_risk=everyone.bad_rate,
            )
        provenance = Provenance(settings=settings.as_policy_record())
        book = replace(book, lang=self.lang, provenance=provenance)
        book = self._with_column_figures(with_reasons(book, {}, settings.policy))
        tables = {name: each.table for name, each in self._samples.items()}
        return with_policy_risks(evaluate_tables(book, tables).book)

    def to_toml(self) -> str:
        """Write the rules as a policy file that needs no other setting to catch the same loans."""
        written = {rule.id: rule for rule in self._settings.policy}
        records = []
        for rule in self._train.rules:
            when = when_text(rule.sides, self._train.schema)
            own = written[rule.id].as_record() if rule.id in written else {}
            own.pop("if_blank", None)  # the text now says what becomes of blanks
            records.append({"id": rule.id} | own | {"when": when, "decision": rule.decision})
        return tomlkit.dumps(self._column_settings(self._train.rules) | {"rules": records})

    @property
    def _samples(self) -> dict[str, Hits]:
        return {TRAIN: self._train} | ({TEST: self._test} if self._test else {})

    def _column_settings(self, rules: Iterable[Rule]) -> dict[str, Any]:
        return column_settings(rules, self._train.schema, vars(self._settings))

    def __repr__(self) -> str:
        return f"<Backtest: {len(self._train.rules)} rules on {self._train.total.n_rows:,} rows>"


def backtest(
    policy: Any,
    table: Any,
    *,
    target: str | None = None,
    bad: object = None,
    test: Any = None,
    by: str | None = None,
    **options: Any,
) -> Backtest:
    """Try written rules on past loans. With no `target`, only their hits are counted.

    >>> import rulekit
    >>> loans = pd.DataFrame({"ltv": [99, 97, 80, 60], "status": ["bad", "good", "good", "good"]})
    >>> tested = rulekit.backtest(["ltv > 95"], loans, target="status", bad="bad")
    >>> tested.rules["bad_rate"].tolist()
    [0.5]

    `policy` is a list of conditions, or the path of a text file, TOML, CSV or sheet. `exposure` is
    the column of amounts lent, `test` is a hold-out, and `by` is a column of dates or segments.
    Each table is a pandas or Spark DataFrame or a `DatabaseTable`. The last two are counted where
    they are. The other options are those of `learn` that describe the table.
    """
    refuse_unused_settings(options, BACKTEST_SETTINGS, "a back-test")
    settings = Settings.for_policy({"policy": policy, "target": target, "bad": bad, **options})
    return run_backtest(as_pandas(table), settings, test=as_pandas(test), by=by)


def refuse_unused_settings(options: Iterable[str], used: Collection[str], job: str) -> None:
    for name in options:
        if name not in SETTINGS:
            raise RulekitError(f'There is no setting "{name}". {suggestion(name, used)}')
        if name not in used:
            raise RulekitError(f"`{name}=` has no effect on {job}. Leave it out.")


def run_backtest(
    table: Any, settings: Settings, *, test: Any, by: str | None, styles: Styles | None = None
) -> Backtest:
    remote = as_remote(table)
    columns = remote.columns if remote else list(named_columns(table))
    if by is not None:
        [by, *_others] = matched_names([by], columns)
        require_columns([by], columns, "for `by=`")
    if remote is None:
        return backtest_of(prepare(table, settings, styles, learns=False), test=test, by=by)
    hits = read_remote_hits(table, remote, settings, by)
    describe = partial(hits.with_column_figures, accepted=settings.accepted_range)
    return Backtest(settings, hits, _hold_out_hits(hits, settings, test), describe, by)


def backtest_of(prepared: Prepared, *, test: Any = None, by: str | None = None) -> Backtest:
    settings = prepared.settings
    hits = TableHits(prepared.schema, prepared.policy, prepared.source, by)
    describe = partial(with_column_figures, series=prepared.series, weights=prepared.weights)
    return Backtest(settings, hits, _hold_out_hits(hits, settings, test), describe, by)


def _hold_out_hits(train: Hits, settings: Settings, test: Any) -> Hits | None:
    if test is None:
        return None
    book = policy_book(train.schema, train.rules, passing_risk=0, portfolio_risk=0)
    provenance = Provenance(settings={"group": settings.group})
    refuse_overlap(replace(book, provenance=provenance), train.table, test)
    if remote := as_remote(test):
        return RemoteHits(train.schema, train.rules, test, remote)
    return TableHits(train.schema, train.rules, test)


def _figures(counts: Counts, hits: Hits, among: Counts | None = None) -> Row:
    """Give the figures of some loans, leaving out those that the table has no columns for.

    The share and the lift are against the whole table, or the loans that they are `among`.
    """
    total = among or hits.total
    row = {"hits": counts.weight, "share": ratio(counts.weight, total.weight)}
    if hits.schema.target.is_observed:
        known = with_known_outcome(counts)
        row |= {"bads": known.bads, "bad_rate": known.bad_rate}
        row["bad_rate_low"], row["bad_rate_high"] = known.interval
        row["lift"] = ratio(known.bad_rate, with_known_outcome(total).bad_rate)
        row |= counts.money()
    elif counts.amounts:
        row["exposure"] = sum(counts.amounts)
    return row


def _chosen(figures: Row, names: Iterable[str], prefix: str = "") -> Row:
    return {prefix + name: figures[name] for name in names if name in figures}


def _rules_table(hits: Hits) -> pd.DataFrame:
    if not hits.rules:
        return pd.DataFrame(columns=list(_EMPTY_HEADINGS))
    n_true, first_true, stop, decision, without_stop = hits.answers
    unique = hits.count_by_rule(first_true, among=n_true == 1)
    sequential = hits.count_by_rule(first_true)
    added = hits.count_by_rule(stop, among=stop == first_true)
    stopped = hits.count_by_rule(stop)
    moved = hits.count_by_rule(stop, among=decision != without_stop)
    changes = _changes_if_dropped(hits)
    portfolio = with_known_outcome(hits.total).bad_rate

    rows = []
    let_through, fast_tracked = hits.total.weight, 0.0
    for position, rule in enumerate(hits.rules):
        own = _figures(hits.ledger.count(hits.true[position]), hits)
        row: Row = {
            "rule": rule.id,
            "when": when_text(rule.sides, hits.schema),
            "decision": rule.decision,
            "hits": own["hits"],
            "unique_hits": unique[position].weight,
            "unknown": hits.ledger.count(hits.unknown[position]).weight,
            **own,
        }
        for name, counts in (("sequential", sequential), ("added", added)):
            row |= _chosen(_figures(counts[position], hits), ("hits", "bad_rate"), f"{name}_")
        let_through -= stopped[position].weight
        if rule.decision == "approve":
            fast_tracked += row["added_hits"]
        approved = fast_tracked if rule.decision == "approve" else fast_tracked + let_through
        row["approval_rate"] = approved / hits.total.weight
        row |= {f"{name}_if_dropped": change for name, change in changes[position].items()}
        is_needed = bool(unique[position].weight or moved[position].n_rows)
        rows.append(row | {"verdict": _verdict(row, is_needed, portfolio)})
    return pd.DataFrame(rows)


def _changes_if_dropped(hits: Hits) -> list[Row]:
    """Say how each rule's removal would change each decision's total, and the approvals' sums."""
    answers = hits.answers
    changes: list[Row] = [{} for _rule in hits.rules]
    for index, decision in enumerate(DECISIONS):
        has_it, would_have_it = answers.decision == index, answers.without_stop == index
        gains = hits.count_by_rule(answers.stop, among=would_have_it & ~has_it)
        losses = hits.count_by_rule(answers.stop, among=has_it & ~would_have_it)
        for change, gain, loss in zip(changes, gains, losses, strict=True):
            change[_CHANGES[decision]] = gain.weight - loss.weight
            if decision == "approve":
                gained, lost = _figures(gain, hits), _figures(loss, hits)
                change |= {name: gained[name] - lost[name] for name in _SUMS if name in gained}
    return changes


def _verdict(row: Row, is_needed: bool, portfolio: float) -> str:
    """A rule is no better than the `portfolio` unless its whole interval is on one side."""
    if not row["hits"]:
        return "dead"
    if not is_needed:
        return "redundant"
    if math.isnan(row.get("bad_rate", math.nan)):
        return ""  # none of its hits has an outcome to judge it by
    if row["bad_rate_low"] <= portfolio <= row["bad_rate_high"]:
        return "no better"
    is_safer = row["bad_rate"] < portfolio
    return "" if is_safer == (row["decision"] == "approve") else "backwards"


def _summary_row(hits: Hits) -> Row:
    everyone = _figures(hits.total, hits)
    row = {"rows": everyone["hits"]} | _chosen(everyone, _TOTALS)
    if hits.schema.target.is_observed:
        row["no_outcome"] = hits.total.mass[0]
    by_decision = hits.ledger.count_each(hits.answers.decision, len(DECISIONS))
    return row | _decision_figures(by_decision, hits)


def _decision_figures(by_decision: Sequence[Counts], hits: Hits) -> Row:
    row: Row = {}
    for decision, counts in zip(DECISIONS, by_decision, strict=True):
        some, given = _figures(counts, hits), GIVEN[decision]
        row |= {given: some["hits"], RATES[decision]: some["share"]}
        row |= _chosen(some, _TOTALS, f"{given}_")
    return row


def _sweep_rows(hits: Hits) -> Iterator[Row]:
    sweeps = list(hits.sweeps())
    for sweep, (cells, ledger) in zip(sweeps, hits.count_sweeps(sweeps), strict=True):
        rows, approved = [], []
        present = sweep.interval.limits[sweep.comparison]
        for threshold in sweep.thresholds:
            is_caught, decisions = sweep.outcome_at(threshold, cells)
            by_decision = ledger.count_each(decisions, len(DECISIONS))
            approved.append(by_decision[APPROVE])
            row: Row = {"rule": sweep.rule.id, "column": sweep.interval.column}
            row |= {"test": sweep.comparison, "present": present, "threshold": threshold}
            row |= _figures(ledger.count(is_caught), hits)
            rows.append(row | _decision_figures(by_decision, hits))
        today = sweep.thresholds.index(present)
        for index in _without_outcomes(sweep, approved, today, rows[today]["hits"]):
            unknown = (f"approved_{name}" for name in _TOTALS if name != "exposure")
            rows[index] |= {name: math.nan for name in unknown if name in rows[index]}
        yield from rows


def _without_outcomes(
    sweep: Sweep, approved: Sequence[Counts], today: int, n_hits: float
) -> Iterator[int]:
    """Give the positions of the thresholds that approve loans of which too little is known.

    Past rejects are either in the table with no outcome, or else absent, so that the rule that
    stopped them has no hits. `approved` has the approvals at each threshold.
    """
    is_rising = sweep.comparison.startswith(">") != (sweep.rule.decision == "approve")
    looser = range(today + 1, len(approved)) if is_rising else range(today - 1, -1, -1)
    sizes = np.array([(each.weight, with_known_outcome(each).weight) for each in approved])
    usual_share = sizes[today, 1] / (sizes[today, 0] or 1)
    last = today
    for index in looser:
        # Both the latest step and all the steps together must have their share of outcomes.
        extra, known = (sizes[index] - sizes[[today, last]]).round(6).T
        is_absent = not n_hits and sweep.rule.decision == "decline"
        if is_absent or (known < extra * usual_share * _LEAST_KNOWN).any():
            yield index
        else:
            last = index


def _group_rows(hits: Hits) -> Iterator[Row]:
    groups, ledger = hits.rows_by_group(), hits.ledger
    group_of_row = np.zeros(len(ledger.outcomes), np.intp)
    for index, rows in enumerate(groups.values()):
        group_of_row[rows] = index
    totals = ledger.count_each(group_of_row, len(groups))
    by_rule = [ledger.take(rows).count_each(group_of_row[rows], len(groups)) for rows in hits.true]
    for index, group in enumerate(groups):
        for rule, counts in zip(hits.rules, by_rule, strict=True):
            row = _figures(counts[index], hits, among=totals[index])
            if "lift" in row:
                row["effective_hits"] = with_known_outcome(counts[index]).effective_size
            yield {"group": group, "rule": rule.id, **row}


class RuleTrial(NamedTuple):
    """The rule as it was understood, and its back-test figures by sample.

    The figures named `approved_...` are of the hits that the book approves. `by_node` counts the
    training hits that reach each node of the book's tree.
    """

    when: str
    figures: dict[str, dict[str, float]]
    by_node: list[int]


def try_rule(
    rule: WrittenRule, book: RuleBook, tables: Mapping[str, pd.DataFrame], styles: Styles
) -> RuleTrial:
    """Read the rule as `backtest` would with the book's settings, and count it on each table."""
    settings = Settings.of(book.provenance.settings).as_policy_record()
    settings["policy"] = [rule]
    prepared = prepare(tables[TRAIN], Settings.for_policy(settings), styles, learns=False)
    approves = np.array([each.decision == "approve" for each in book.deciders])
    by_sample: dict[str, Row] = {}
    by_rule: dict[str | None, int] = {}
    for sample, table in tables.items():
        hits = TableHits(prepared.schema, prepared.policy, table)
        caught = hits.ledger.take(hits.true[0])
        decider = decide(book.plan, table.iloc[hits.true[0]]).decider
        by_sample[sample] = {"unknown": hits.ledger.count(hits.unknown[0]).n_rows}
        groups = {"": caught.count(), "approved_": caught.count(approves[decider])}
        for prefix, counts in groups.items():
            # The numbers of loans stand beside a book's, which are not weighted.
            row = _figures(counts, hits) | {"hits": counts.n_rows, "bads": counts.rows[-1]}
            by_sample[sample] |= {prefix + name: value for name, value in row.items()}
        if sample == TRAIN:
            counted = zip(book.deciders, caught.count_each(decider, len(approves)), strict=True)
            by_rule = {each.id: counts.n_rows for each, counts in counted}
    by_node = [0] * len(book.tree)
    for index, node in reversed(list(enumerate(book.tree))):
        by_node[index] = by_rule.get(node.rule, 0) + sum(by_node[each] for each in node.children)
    return RuleTrial(when_text(prepared.policy[0].sides, prepared.schema), by_sample, by_node)
