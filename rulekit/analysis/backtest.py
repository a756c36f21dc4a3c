"""`backtest` tries written rules on past loans: what each catches, and what it costs."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import tomlkit

from rulekit._utils.language import Language, use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import Indices, as_pandas, matched_names, named_columns, require_columns
from rulekit.analysis.evaluation.evaluate import evaluate
from rulekit.analysis.hits import Hits, TableHits, sweep_thresholds
from rulekit.analysis.holdout import refuse_overlap
from rulekit.analysis.remote_hits import RemoteHits, RemotePrepared, prepare_remote
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError
from rulekit.io.policy_files import COLUMN_SETTINGS, WrittenRule
from rulekit.io.tables import Styles
from rulekit.learning.column_figures import with_column_figures
from rulekit.learning.notes import cautions_on_traits
from rulekit.learning.policy import policy_book, with_policy_risks
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.reason_codes import with_reasons
from rulekit.learning.settings import Settings
from rulekit.model.counts import TRAIN, Counts, ratio
from rulekit.model.provenance import Provenance
from rulekit.model.risk import DECISIONS, path_risk
from rulekit.model.schema import Decision
from rulekit.model.tally import with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.written import column_settings, when_text

Verdict = Literal["dead", "redundant", "no better", "backwards", ""]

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
_CHANGES = {"approve": "approvals", "refer": "referrals", "decline": "declines"}
_RATES = {"approve": "approval_rate", "refer": "refer_rate", "decline": "decline_rate"}


@dataclass(frozen=True, repr=False)
class Backtest(ShownInNotebook):
    """The result of `backtest`. docs/policy.md defines each figure, and each is counted when asked.

    `rules` has a row for each rule, in order. `summary` has one for each sample. `overlap` counts
    the rows that each two rules share, `sweeps` moves each threshold, and `groups` has the rules
    by month or segment. `book` approves whoever passes. With a `weight`, every figure is weighted.
    """

    _prepared: Prepared | RemotePrepared = field(compare=False)
    _train: Hits
    _test: Hits | None
    _test_table: Any = field(compare=False)
    by: str | None

    @property
    def has_outcomes(self) -> bool:
        return self._prepared.schema.target.is_observed

    @property
    def lang(self) -> Language:
        return self._prepared.settings.lang

    @property
    def cautions(self) -> list[str]:
        """Name the rules that use a column which looks like a protected trait."""
        with use_language(self.lang):
            return list(cautions_on_traits(self._prepared.schema, self._prepared.policy).values())

    @property
    def exposure(self) -> str | None:
        return self._prepared.schema.exposure

    @property
    def weight(self) -> str | None:
        return self._prepared.schema.weight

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
        samples = {"train": self._train, "test": self._test}
        return pd.DataFrame(
            {"sample": name, **_summary_row(hits)} for name, hits in samples.items() if hits
        )

    @cached_property
    def overlap(self) -> pd.DataFrame:
        ids = [rule.id for rule in self._train.rules]
        return pd.DataFrame(self._train.overlap(), index=ids, columns=ids)

    @cached_property
    def sweeps(self) -> pd.DataFrame:
        return pd.DataFrame(
            {**point, **figures(counts, self._train)}
            for point, counts in sweep_thresholds(self._train)
        )

    @cached_property
    def groups(self) -> pd.DataFrame:
        if self.by is None:
            return pd.DataFrame()
        return pd.DataFrame(_group_rows(self._train))

    @cached_property
    def book(self) -> RuleBook:
        if not self.has_outcomes:
            raise RulekitError("A book states a risk, so it needs outcomes: give target and bad.")
        prepared, hits = self._prepared, self._train
        everyone, passing = map(with_known_outcome, (hits.total, hits.count(hits.passed)))
        with use_language(prepared.settings.lang):
            book = policy_book(
                prepared.schema,
                prepared.policy,
                passing_risk=path_risk([everyone, passing]),
                portfolio_risk=everyone.bad_rate,
            )
        provenance = Provenance(settings=prepared.settings.as_policy_record())
        book = replace(book, lang=prepared.settings.lang, provenance=provenance)
        book = with_reasons(book, {}, prepared.settings.policy)
        if isinstance(hits, RemoteHits):
            book = hits.with_column_figures(book, prepared.settings.accepted_range)
        elif isinstance(prepared, Prepared):
            book = with_column_figures(book, prepared.series, prepared.weights)
        return with_policy_risks(evaluate(book, train=prepared.source, test=self._test_table).book)

    def to_toml(self) -> str:
        """Write the rules as a policy file that needs no other setting to catch the same loans."""
        written = {rule.id: rule for rule in self._prepared.settings.policy}
        records = []
        for rule in self._train.rules:
            when = when_text(rule.sides, self._train.schema)
            own = written[rule.id].as_record() if rule.id in written else {}
            own.pop("if_blank", None)  # the text now says what becomes of blanks
            records.append({"id": rule.id} | own | {"when": when, "decision": rule.decision})
        return tomlkit.dumps(self._column_settings(self._train.rules) | {"rules": records})

    def _column_settings(self, rules: Iterable[Rule]) -> dict[str, Any]:
        settings = self._prepared.settings
        declared = {*settings.categorical, *settings.ordered, *settings.numeric}
        sides = (side for rule in rules for side in rule.sides)
        return column_settings(sides, self._train.schema, declared)

    def __repr__(self) -> str:
        return f"<Backtest: {len(self._train.rules)} rules on {self._train.total.n_rows:,} rows>"


def backtest(
    policy: Any,
    table: Any,
    *,
    target: str | None = None,
    bad: object = None,
    good: object = None,
    exposure: str | None = None,
    loss_column: str | None = None,
    loss_rate: float | str | None = None,
    test: Any = None,
    by: str | None = None,
    derive: Mapping[str, str] | None = None,
    categorical: str | Iterable[str] = (),
    numeric: str | Iterable[str] = (),
    ordered: Mapping[str, Iterable[object]] | None = None,
    special: Mapping[str, float | Iterable[float]] | None = None,
    weight: str | None = None,
    weights_are_counts: bool = False,
    lang: Language = "en",
) -> Backtest:
    """Try written rules on past loans. With no `target`, only their hits are counted.

    >>> loans = pd.DataFrame({"ltv": [99, 97, 80, 60], "status": ["bad", "good", "good", "good"]})
    >>> backtest(["ltv > 95"], loans, target="status", bad="bad").rules["bad_rate"].tolist()
    [0.5]

    `policy` is a list of conditions, or the path of a text file, TOML, CSV or sheet. `exposure` is
    the column of amounts lent, `test` is a hold-out, and `by` is a column of dates or segments.
    Each table is a pandas or Spark DataFrame or a `DatabaseTable`. The last two are counted where
    they are. The other options are those of `learn`.
    """
    settings = Settings.for_policy(
        {
            "policy": policy,
            "target": target,
            "bad": bad,
            "good": good,
            "exposure": exposure,
            "loss_column": loss_column,
            "loss_rate": loss_rate,
            "derive": derive,
            "categorical": categorical,
            "numeric": numeric,
            "ordered": ordered,
            "special": special,
            "weight": weight,
            "weights_are_counts": weights_are_counts,
            "lang": lang,
        }
    )
    return run_backtest(as_pandas(table), settings, test=as_pandas(test), by=by)


def run_backtest(
    table: Any, settings: Settings, *, test: Any, by: str | None, styles: Styles | None = None
) -> Backtest:
    remote = as_remote(table)
    columns = remote.columns if remote else list(named_columns(table))
    if by is not None:
        [by, *_others] = matched_names([by], columns)
        require_columns([by], columns, "for by")
    if remote is None:
        return backtest_of(prepare(table, settings, styles, learns=False), test=test, by=by)
    prepared, hits = prepare_remote(table, remote, settings, by)
    return Backtest(prepared, hits, _hold_out_hits(prepared, hits, test), test, by)


def backtest_of(prepared: Prepared, *, test: Any, by: str | None) -> Backtest:
    hits = TableHits(prepared.schema, prepared.policy, prepared.source, by)
    return Backtest(prepared, hits, _hold_out_hits(prepared, hits, test), test, by)


def _hold_out_hits(prepared: Prepared | RemotePrepared, train: Hits, test: Any) -> Hits | None:
    if test is None:
        return None
    book = policy_book(prepared.schema, prepared.policy, passing_risk=0, portfolio_risk=0)
    provenance = Provenance(settings={"group": prepared.settings.group})
    refuse_overlap(replace(book, provenance=provenance), prepared.source, test)
    if remote := as_remote(test):
        return RemoteHits(train.schema, train.rules, remote, None)
    return TableHits(train.schema, train.rules, test, None)


def figures(counts: Counts, hits: Hits) -> dict[str, float]:
    """Give the figures of some rows, leaving out those that the table has no columns for."""
    row: dict[str, float] = {
        "hits": counts.weight,
        "share": ratio(counts.weight, hits.total.weight),
    }
    known, portfolio = with_known_outcome(counts), with_known_outcome(hits.total)
    has_outcomes = hits.schema.target.is_observed
    if has_outcomes:
        low, high = known.interval
        row |= {"bads": known.bads, "bad_rate": known.bad_rate}
        row |= {"bad_rate_low": low, "bad_rate_high": high}
        row["lift"] = ratio(known.bad_rate, portfolio.bad_rate)
        row |= counts.money()
    elif counts.amounts:
        row["exposure"] = sum(counts.amounts)
    return row


def _rules_table(hits: Hits) -> pd.DataFrame:
    rows = []
    let_through, fast_tracked = hits.total.weight, 0.0
    for position, rule in enumerate(hits.rules):
        own = figures(hits.count(hits.true[position]), hits)
        row: dict[str, Any] = {
            "rule": rule.id,
            "when": when_text(rule.sides, hits.schema),
            "decision": rule.decision,
            "hits": own["hits"],
            "unique_hits": hits.count(hits.unique(position)).weight,
            "unknown": hits.count(hits.unknown[position]).weight,
            **own,
        }
        for name, caught in (("sequential", hits.sequential), ("added", hits.decided)):
            some = figures(hits.count(caught(position)), hits)
            row |= {f"{name}_{each}": some[each] for each in ("hits", "bad_rate") if each in some}
        let_through -= hits.count(hits.stopped(position)).weight
        if rule.decision == "approve":
            fast_tracked += row["added_hits"]
        approved = fast_tracked if rule.decision == "approve" else fast_tracked + let_through
        row["approval_rate"] = approved / hits.total.weight
        row |= _if_dropped(hits, position)
        rows.append(row | {"verdict": _verdict(hits, position, row)})
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(_EMPTY_HEADINGS))


def _if_dropped(hits: Hits, position: int) -> dict[str, float]:
    """Give the change in the number of each decision, and in what the approvals come to."""
    changes = {}
    for decision in DECISIONS:
        gained, lost = (
            figures(hits.count(each), hits) for each in hits.if_dropped(position, decision)
        )
        changes[_CHANGES[decision]] = gained["hits"] - lost["hits"]
        if decision == "approve":
            names = [
                name for name in ("bads", "exposure", "bad_exposure", "loss") if name in gained
            ]
            changes |= {name: gained[name] - lost[name] for name in names}
    return {f"{name}_if_dropped": change for name, change in changes.items()}


def _verdict(hits: Hits, position: int, row: Mapping[str, Any]) -> Verdict:
    """A rule is no better than the portfolio unless its whole interval is on one side."""
    if not row["hits"]:
        return "dead"
    moved = (rows for decision in DECISIONS for rows in hits.if_dropped(position, decision))
    if not row["unique_hits"] and not any(map(len, moved)):
        return "redundant"
    if not hits.schema.target.is_observed or math.isnan(row["bad_rate"]):
        return ""  # none of its hits has an outcome to judge it by
    portfolio = with_known_outcome(hits.total).bad_rate
    if row["bad_rate_low"] <= portfolio <= row["bad_rate_high"]:
        return "no better"
    is_safer = row["bad_rate"] < portfolio
    return "" if is_safer == (row["decision"] == "approve") else "backwards"


def _summary_row(hits: Hits) -> dict[str, float]:
    everyone = figures(hits.total, hits)
    names = ("bads", "bad_rate", "exposure", "bad_exposure", "bad_rate_by_amount", "loss")
    sums = {name: everyone[name] for name in names if name in everyone}
    row = {"rows": everyone["hits"], **sums}
    if hits.schema.target.is_observed:
        row["no_outcome"] = hits.total.mass[0]
    for decision, given in GIVEN.items():
        some = figures(hits.count(hits.given(decision)), hits)
        row |= {given: some["hits"], _RATES[decision]: some["share"]}
        row |= {f"{given}_{name}": some[name] for name in sums}
    return row


def _group_rows(hits: Hits) -> Iterator[dict[str, Any]]:
    for group, rows in hits.rows_of_groups().items():
        is_in_group = np.zeros(hits.n_rows, bool)
        is_in_group[rows] = True
        total = hits.count(rows)
        for rule, caught in zip(hits.rules, hits.true, strict=True):
            counts = hits.count(caught[is_in_group[caught]])
            row = figures(counts, hits) | {"share": ratio(counts.weight, total.weight)}
            if "lift" in row:
                row["lift"] = ratio(row["bad_rate"], with_known_outcome(total).bad_rate)
                row["effective_hits"] = with_known_outcome(counts).effective_size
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
    by_sample = {}
    by_rule: dict[str | None, int] = {}
    for sample, table in tables.items():
        hits = TableHits(prepared.schema, prepared.policy, table, None)
        caught = hits.true[0]
        decider = decide(book.plan, table.iloc[caught]).decider
        approved = _figures(hits, caught[approves[decider]])
        by_sample[sample] = {
            **_figures(hits, caught),
            **{f"approved_{name}": value for name, value in approved.items()},
            "unknown": hits.count(hits.unknown[0]).n_rows,
        }
        if sample == TRAIN:
            for index, each in enumerate(book.deciders):
                by_rule[each.id] = hits.count(caught[decider == index]).n_rows
    by_node = [0] * len(book.tree)
    for index, node in reversed(list(enumerate(book.tree))):
        by_node[index] = by_rule.get(node.rule, 0) + sum(by_node[each] for each in node.children)
    return RuleTrial(when_text(prepared.policy[0].sides, prepared.schema), by_sample, by_node)


def _figures(hits: TableHits, rows: Indices) -> dict[str, float]:
    """The numbers of loans stand beside a book's, which are not weighted."""
    counts = hits.count(rows)
    return figures(counts, hits) | {"hits": counts.n_rows, "bads": counts.rows[-1]}
