"""`Optimizer` goes from past loans and any policy to the edited policy and its evidence."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
import pandas as pd

from rulekit._utils.bounds import OVERALL
from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import Language, _, use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.progress import step, track
from rulekit._utils.validation import Checked, Names
from rulekit._utils.values import Indices, fold
from rulekit._utils.weights import stratified_share
from rulekit.analysis.backtest import backtest_of
from rulekit.analysis.comparison import Comparison, RejectOdds, compare, with_rejects
from rulekit.analysis.evaluation.evaluate import evaluate_tables
from rulekit.analysis.evaluation.rejects import reject_chances
from rulekit.analysis.optimization.drafts import Applicants, Draft, RuleReader
from rulekit.analysis.optimization.search import Aim, Proposer, Search
from rulekit.book.column_styles import Styles
from rulekit.errors import RulekitError, suggestion
from rulekit.induction.retuning import Form, Policy, replaced
from rulekit.learning.cutoffs import decisions_on
from rulekit.learning.guides import MOST_LOANS_TO_GUIDE
from rulekit.learning.notes import cautions_on_traits, label_notes, leak_caution
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings
from rulekit.model.counts import TEST
from rulekit.model.limits import APPROVE, REFER, Limit, approval_floor, resolve_limits
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import WrittenRule

_MOST_CONDITIONS, _USUAL_RULES, _MOST_RULES, _USUAL_CHANGES = 3, 8, 20, 8
_SAMPLE_ROWS = 100_000  # on which a longer table is searched, before the last steps on all of it
_REFERRAL_ROOM = 0.01  # by which the share referred may grow, unless a limit is given
_FRONTIER_STEPS = (-0.1, -0.05, 0, 0.05, 0.1)  # from the chosen policy's approval rate


@dataclass(frozen=True)
class EditOptions:
    lock: Names = ()
    max_changes: Annotated[int, Checked(ge=1, le=50)] | None = None
    max_added: Annotated[int, Checked(ge=0, le=_MOST_RULES)] = 0
    reject_odds: RejectOdds | None = None
    retired: Names = ()  # the ids of rules that were dropped before


@dataclass(frozen=True, repr=False)
class Optimization(ShownInNotebook):
    """The result of `optimize`.

    `book` is the new policy, `rules` are its rules as written, and `policy_text` is its file.
    `comparison` sets it against today's on the hold-out, and `gain` is the line of that for the
    `aim`. `changes` has a row for each edit, with what it alone does to the hold-out's approvals.
    `limits` has each limit's figure in training, where it is met, and in the hold-out.
    """

    book: RuleBook
    rules: tuple[WrittenRule, ...]
    aim: Aim
    changes: pd.DataFrame
    limits: pd.DataFrame
    comparison: Comparison
    notes: Sequence[str]
    _frontier: Callable[[], pd.DataFrame] = field(compare=False)
    locked: Sequence[str] = ()
    policy_text: str = ""

    @property
    def lang(self) -> Language:
        return self.book.lang

    @property
    def gain(self) -> pd.Series:
        """The aim's `old` and `new` figure, and its `change` from `low` to `high`."""
        assumed, effect = self.comparison.assumed, self.comparison.effect
        assert effect is not None
        effect = assumed.effect if assumed and self.aim in assumed.effect.index else effect
        return effect.loc[self.aim]  # type: ignore[return-value]

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """The lowest bad rate for each `target` approval rate and number of `changes`.

        The first two rows are today's policy and the chosen one. The others were not tested against
        chance, so judge them by the figures of the hold-out, whose names start with `test_`.
        """
        return self._frontier()

    def __repr__(self) -> str:
        old, new = self.gain[["old", "new"]]
        return f"<Optimization: {len(self.changes)} changes, {self.aim} {old:.4g} to {new:.4g}>"


def optimizing_settings(options: dict[str, Any]) -> Settings:
    usual = {"max_conditions": _MOST_CONDITIONS, "max_rules": _USUAL_RULES}
    settings = Settings.of(usual | options)
    if settings.bad is None:
        raise RulekitError("Say which loans are bad, with `target=` and `bad=`.")
    if not 0 < (settings.max_conditions or 0) <= _MOST_CONDITIONS:
        raise RulekitError(f"`max_conditions=` must be from 1 to {_MOST_CONDITIONS}.")
    if not 0 < (settings.max_rules or 0) <= _MOST_RULES:
        raise RulekitError(f"`max_rules=` must be from 1 to {_MOST_RULES}.")
    if settings.policy and "max_rules" in options:
        raise RulekitError("To add rules to a policy, give `max_added=` and not `max_rules=`.")
    if not (settings.policy or settings.payoff or _floor(settings) or settings.max_bad_rate):
        raise RulekitError(
            "Give a `policy=` to improve, or a target: `approval_rate=`, `max_bad_rate=`, or "
            "`gain=` and `loss=`."
        )
    return settings


def _floor(settings: Settings) -> Any:
    """Give the overall floor on approvals, if there is one."""
    given = settings.min_approval_rate
    return settings.approval_rate or (given.get(OVERALL) if isinstance(given, dict) else given)


def _aim_of(settings: Settings) -> Aim:
    if settings.payoff:
        return "profit"
    has_ceiling = settings.max_bad_rate is not None and not settings.approval_rate
    return "approval_rate" if has_ceiling else "approved_bad_rate"


def _limits_on(applicants: Applicants, settings: Settings) -> list[Limit]:
    """Add to the given limits those that the aim implies."""
    loans, today = applicants.loans, applicants.today
    limits = list(resolve_limits(settings, loans, today if settings.policy else None))
    if settings.approval_rate:
        limits.insert(0, Limit("min_approval_rate", settings.approval_rate))
    elif _aim_of(settings) == "approved_bad_rate" and not _floor(settings):
        limits.insert(0, Limit("min_approval_rate", loans.share(today, APPROVE), is_today=True))
    if settings.max_refer_rate is None:
        limits.append(Limit("max_refer_rate", loans.share(today, REFER) + _REFERRAL_ROOM))
    return limits


def _refuse_unfit_options(settings: Settings, options: EditOptions) -> None:
    if not settings.policy:
        for name in ("lock", "max_changes", "max_added", "reject_odds"):
            if getattr(options, name):
                raise RulekitError(f"`{name}=` needs a `policy=`.")
    ids = [rule.id for rule in settings.policy]
    for name in options.lock:
        if fold(name) not in map(fold, ids):
            raise RulekitError(f'`lock=` names "{name}", which is no rule. {suggestion(name, ids)}')


@dataclass
class Optimizer:
    """The stages of one run. Only `run`'s last lines and the tables look at the hold-out."""

    train: pd.DataFrame
    test: pd.DataFrame
    settings: Settings
    options: EditOptions
    declined: pd.DataFrame | None
    styles: Styles | None

    def __post_init__(self) -> None:
        settings, options, declined = self.settings, self.options, self.declined
        _refuse_unfit_options(settings, options)
        self._max_added = options.max_added if settings.policy else settings.max_rules or 0
        self._rejects: list[pd.DataFrame | None] = [None, None]
        if declined is not None:
            if not settings.policy:
                raise RulekitError("`declined=` needs the `policy=` that declined them.")
            share = len(self.test) / (len(self.train) + len(self.test))
            is_held = stratified_share(np.zeros(len(declined), np.intp), share, settings.seed)
            self._rejects = [declined[~is_held], declined[is_held]]
        self._read: dict[tuple[WrittenRule, ...], Prepared] = {}
        self._old = self._book(settings.policy)

    def run(self, by: str | None) -> Optimization:
        settings, options, aim = self.settings, self.options, _aim_of(self.settings)
        reader = RuleReader(self._prepared(settings.policy))
        past = self._applicants(self.train, self._rejects[0], reader)
        limits = _limits_on(past, settings)
        proposer, added = None, []
        if self._max_added or len(self.train) <= MOST_LOANS_TO_GUIDE:
            step("Fitting the boosted guide")
            rows = self._sample(len(self.train))
            proposer = Proposer(prepare(self.train.iloc[rows], settings, self.styles), rows)
        if proposer and self._max_added:
            step("Searching for rules")
            texts = proposer.proposals(past, limits, aim, self._max_added)
            added = list(map(WrittenRule, texts, self._free_ids()))
            past.read_by(RuleReader(self._prepared([*settings.policy, *added])))

        drafts = list(self._drafts(past, added))
        expected = proposer.expected_bads(past) if proposer else past.loans.bads
        usual_changes = _USUAL_CHANGES if settings.policy else self._max_added
        search = Search(
            past,
            drafts,
            limits,
            aim=aim,
            settings=settings,
            expected=expected,
            sample=self._sample(len(expected)) if len(expected) > _SAMPLE_ROWS else None,
            max_changes=options.max_changes or usual_changes,
            max_added=self._max_added,
        )
        try:
            policy = search.best()
        except RulekitError as error:
            raise RulekitError(" ".join([str(error), *self._loosening_notes(past)])) from error

        step("Counting the new policy")
        drafts = self._numbered(drafts, policy)
        pairs = zip(drafts, policy, strict=True)
        rules = tuple(draft.at(form) for draft, form in pairs if form is not None)
        book = self._old if policy == search.today else self._book(rules)
        book = evaluate_tables(book, {TEST: self.test}).book  # `compare` checks it for overlap
        # The limits are checked again on the finished book, which was read afresh from its text.
        decisions = decisions_on(book, past.table)
        search.require_met([decisions])
        is_at_floor = aim == "approved_bad_rate"
        centre = approval_floor(limits) if is_at_floor else past.loans.share(decisions, APPROVE)
        later = self._applicants(self.test, self._rejects[1], past.reader)
        changes = _changes_table(drafts, policy, later)
        comparison = compare(
            self._old,
            book,
            data=self.test,
            train=self.train,
            by=by,
            protected=settings.protected,
            gain=settings.gain,
            loss=settings.loss,
            declined=self._rejects[1],
            reject_odds=options.reject_odds,
        )
        notes = [*self._notes(past, book, proposer), *filter(None, changes["note"])]
        return Optimization(
            book,
            rules,
            aim,
            changes,
            _limits_table(limits, [(past, decisions), (later, decisions_on(book, later.table))]),
            comparison,
            list(dict.fromkeys(notes)),
            partial(_frontier_table, search, drafts, policy, centre, later),
            options.lock,
        )

    def _prepared(self, rules: Sequence[WrittenRule]) -> Prepared:
        settings = replace(self.settings, policy=tuple(rules))
        if settings.policy not in self._read:
            self._read[settings.policy] = prepare(self.train, settings, self.styles, learns=False)
        return self._read[settings.policy]

    def _book(self, rules: Sequence[WrittenRule]) -> RuleBook:
        return backtest_of(self._prepared(rules)).book

    def _sample(self, n_rows: int) -> Indices:
        return np.sort(np.random.default_rng(self.settings.seed).permutation(n_rows)[:_SAMPLE_ROWS])

    def _applicants(
        self, loans: pd.DataFrame, rejects: pd.DataFrame | None, reader: RuleReader
    ) -> Applicants:
        settings, odds = self.settings, self.options.reject_odds
        table = loans if rejects is None else with_rejects(loans, rejects, [self._old])
        chances = partial(
            reject_chances, [self._old], self.train, odds=odds or 1, protected=settings.protected
        )
        return Applicants(table, len(loans), reader, settings, chances if odds else None)

    def _free_ids(self) -> Iterator[str]:
        """Go on from the highest P number. The id of a dropped rule is not used again."""
        ids = [*(rule.id for rule in self.settings.policy), *self.options.retired]
        numbers = [int(each[1:]) for each in ids if re.fullmatch(r"[Pp]\d+", each)]
        return (f"P{each}" for each in itertools.count(max([len(ids), *numbers]) + 1))

    def _numbered(self, drafts: Sequence[Draft], policy: Policy) -> list[Draft]:
        """Give the first free ids to the proposals that were taken."""
        ids = self._free_ids()
        numbered, new = list(drafts), [at for at, draft in enumerate(drafts) if draft.is_new]
        for at in sorted(new, key=lambda at: policy[at] is None):
            numbered[at] = replace(drafts[at], rule=replace(drafts[at].rule, id=next(ids)))
        return numbered

    def _drafts(self, past: Applicants, added: Sequence[WrittenRule]) -> Iterator[Draft]:
        locked = set(map(fold, self.options.lock))
        for position, rule in enumerate(self.settings.policy):
            draft = Draft.of(rule, past.reader, past.matcher, is_new=False)
            draft = draft.with_fixed(self.settings.kept_out)
            if fold(rule.id) in locked:
                draft = draft.locked()
            yield draft if past.may_loosen(position) else draft.only_tightened()
        for rule in added:
            yield Draft.of(rule, past.reader, past.matcher, is_new=True)

    def _notes(self, past: Applicants, book: RuleBook, proposer: Proposer | None) -> Iterator[str]:
        yield from (note.text for note in label_notes(book.schema.target))
        yield from self._loosening_notes(past)
        for name in proposer.suspicious if proposer else ():
            if name in book.used_columns:
                yield leak_caution(name)
        yield from cautions_on_traits(book.schema, book.overrides).values()

    def _loosening_notes(self, past: Applicants) -> Iterator[str]:
        policy = self.settings.policy
        advice = _("To estimate how rejects would do, give `declined=` and `reject_odds=`.")
        unseen = [rule.id for at, rule in enumerate(policy) if not past.may_loosen(at)]
        if past.holds_only_booked:
            message = _(
                "Today's policy approves {share} of these loans, so they seem to lack its rejects. "
                "No rule was loosened, since nothing shows how rejects would do."
            )
            approved = percent(past.loans.share(past.today, APPROVE))
            yield f"{message.format(share=approved)} {advice}"
        elif unseen or (past.blind_approvals() > 0).any():
            message = _("Nothing was loosened to take in rejects, who have no outcome.")
            if unseen:
                few = _("Too few loans that {rules} would stop have an outcome.")
                message = f"{few.format(rules=listed(unseen))} {message}"
            yield message if self.options.reject_odds else f"{message} {advice}"


def _changes_table(drafts: Sequence[Draft], policy: Policy, later: Applicants) -> pd.DataFrame:
    """Make each edit alone to today's policy, and count what it changes."""
    rules, before = later.editable(drafts), later.totals(later.today)
    today, rows = tuple(rule.today for rule in rules), []
    for place, form, words in _edits(drafts, policy):
        after = later.totals(later.decisions(rules, replaced(today, place, form)))
        rule, note = drafts[place].rule, ""
        if drafts[place].has_stale_reason(form):
            message = _('Reword the reason of {rule}, which quotes the old threshold: "{reason}".')
            note = message.format(rule=rule.id, reason=rule.reason)
        shifts = {name: after[name] - before[name] for name in before}
        rows.append({"rule": rule.id, "change": words, **shifts, "note": note})
    return pd.DataFrame(rows, columns=["rule", "change", *before, "note"])


def _edits(drafts: Sequence[Draft], policy: Policy) -> Iterator[tuple[int, Form, str]]:
    for place, draft in enumerate(drafts):
        for form, words in draft.edits(policy[place]):
            yield place, form, words


def _limits_table(
    limits: Sequence[Limit], samples: Sequence[tuple[Applicants, Indices]]
) -> pd.DataFrame:
    """Word each limit, with its figures in training and the hold-out, today's and the new."""
    rows = []
    for limit in limits:
        row = {"limit": limit.subject, "demand": limit.demand(), "setting": limit.setting}
        for prefix, (applicants, decisions) in zip(("", "test_"), samples, strict=True):
            row[f"{prefix}old"] = limit.figure(applicants.loans, applicants.today)
            row[f"{prefix}new"] = limit.figure(applicants.loans, decisions)
        rows.append(row)
    return pd.DataFrame(rows)


def _frontier_table(
    search: Search, drafts: Sequence[Draft], chosen: Policy, centre: float, later: Applicants
) -> pd.DataFrame:
    past = search.applicants
    targets = [centre + step for step in _FRONTIER_STEPS if 0 < centre + step <= 1]
    found = [(math.nan, search.today), (math.nan, chosen)]
    for target in track(targets, "Drawing the frontier"):
        found += [(target, policy) for policy in search.frontier(target)]
    later_rules, rows = later.editable(drafts), []
    for target, policy in found:
        with use_language(search.settings.lang):
            edits = [
                f"{drafts[at].rule.id}: {words}" for at, _form, words in _edits(drafts, policy)
            ]
        held = later.rates(later.decisions(later_rules, policy))
        rows.append(
            {"target": target, "changes": len(edits)}
            | past.rates(past.decisions(search.rules, policy))
            | {f"test_{name}": rate for name, rate in held.items()}
            | {"edits": "; ".join(edits)}
        )
    return pd.DataFrame(rows)
