"""This page says whether to act on a live book, and then gives the evidence.

In the tables of a `Monitoring`, the rows for all periods together come first, and any rows for
single months and segments follow them. PSI is the population stability index.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.monitoring.alerts import Alert, merged, period_name, rule_name, subject_name
from rulekit.analysis.monitoring.challenger import ERROR_RATE, MOST_GROWTH, Challenge
from rulekit.analysis.monitoring.monitor import Monitoring
from rulekit.analysis.monitoring.overrides import MOST_OVERRIDDEN
from rulekit.export.blocks import (
    FULL_WIDTH,
    PRINTED_ROWS,
    Axis,
    Block,
    Bullets,
    Chart,
    Field,
    Fields,
    Headline,
    Page,
    Section,
    Series,
    Table,
    sections_of,
)
from rulekit.export.pages.common import (
    MONEY,
    bar_chart,
    field_of,
    period_chart,
    period_field,
    usual,
)
from rulekit.export.pages.comparison import effect_table
from rulekit.export.palette import INK, MUTED, STRONG, faded
from rulekit.model.counts import TEST
from rulekit.model.periods import NO_DATE
from rulekit.model.tally import ALL
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, clauses, sample_name, with_weighting_note
from rulekit.text.wording import counted

_MAX_BARS = 15
_MOST_UNFOLDED_OVERRIDES = 10
_SUBJECT = ["kind", "column"]  # what a row of the stability or quality table is about


def monitoring_page(monitoring: Monitoring) -> Page:
    causes = list(merged(monitoring.book, monitoring.worded_alerts()))
    sections = sections_of(
        Section("alerts", _("Alerts"), list(_alert_blocks(monitoring, causes))),
        Section("challenger", _("Challenger"), list(_challenger_blocks(monitoring.challenge))),
        Section("overrides", _("Overrides"), list(_override_blocks(monitoring))),
        Section("months", _("By month"), list(_month_blocks(monitoring))),
        Section("segments", _("By segment"), list(_segment_blocks(monitoring))),
        Section("vintages", _("Vintages"), list(_vintage_blocks(monitoring))),
        Section("hits", _("Rules"), list(_rule_blocks(monitoring))),
        Section("stability", _("Stability"), list(_stability_blocks(monitoring))),
        Section("money", _("Money"), list(_money_blocks(monitoring))),
        Section("quality", _("Data quality"), [_quality_table(monitoring)]),
    )
    return Page(
        title=_("Is the book still working?"),
        finding=_finding(monitoring, [first for first, _line in causes]),
        headlines=_headlines(monitoring),
        warnings=[*monitoring.warnings, *_warnings(monitoring)],
        sections=sections,
    )


def _finding(monitoring: Monitoring, causes: list[Alert]) -> str:
    rows = counted(monitoring.summary["rows"].iloc[0], "row")
    finding = _("No action is needed: nothing in {rows} raises an alert.", rows=rows)
    if monitoring.is_booked_only:
        finding = _("No action is needed if these are booked loans only, as they seem to be.")
        finding += " " + _("If they are all the applicants, find out why so few are declined.")
    if causes:
        finding = _("Act now. {action} {why}", action=causes[0].action, why=causes[0].message)
    if len(causes) > 1:
        finding += " " + _("Other findings to act on: {n}.", n=len(causes) - 1)
    if monitoring.challenge and not (causes and causes[0].kind == "challenger"):
        verdict = _verdict_text(monitoring.challenge)
        finding = f"{finding} {verdict}" if causes else f"{verdict} {_('There is no alert.')}"
    return with_weighting_note(finding, monitoring.weighted_by)


def _warnings(monitoring: Monitoring) -> Iterator[str]:
    """Tell the reader what could not be checked."""
    book, overall, ages = monitoring.book, monitoring.summary.iloc[0], monitoring.ages
    target, young = book.schema.target.name, counted(overall["young"], "loan")
    if monitoring.challenge:
        yield _("The tiles, and the checks of drift and bad rates, cover only the champion's arm.")
    if monitoring.is_booked_only:
        yield _(
            "For booked loans, hit rates are compared among approvals, and a column is flagged "
            "only if booking cannot explain its shift. The approval rate is not checked."
        )
    if book.has_bad_rates and not overall["outcomes"] + overall["young"]:
        yield _('No row has an outcome in "{target}", so bad rates are not checked.', target=target)
    elif book.has_bad_rates and monitoring.reference != TEST:
        yield _(
            "The book has no hold-out, and rules look better on the rows that they were chosen "
            "on. So only a large change in a rule's bad rate raises an alert."
        )
    if overall["young"] and ages.mature:
        message = _("Bad rates leave out {loans} not yet {n} months old, whether good or bad.")
        yield message.format(loans=young, n=ages.mature)
    elif overall["young"]:
        yield _("Bad rates leave out the latest {loans}, as many lack an outcome.", loans=young)
    elif overall["outcomes"] and not ages.mature:
        yield _(
            "Every outcome is taken as final. If some loans are young, their bad rate may yet "
            "rise: give their ages, and the age at which they are mature."
        )
    n_open = overall["rows"] - overall["outcomes"] - overall["young"]
    if overall["outcomes"] and n_open > 0:
        message = _('Bad rates leave out {rows} with no outcome in "{target}".')
        yield message.format(rows=counted(n_open, "row"), target=target)
    if monitoring.rows_without_amount:
        rows = counted(monitoring.rows_without_amount, "row")
        yield _("The amounts leave out {rows} with none.", rows=rows)
    if unchecked := [name for name in book.tested_columns if name not in book.profiles]:
        message = _("Drift is not checked for {columns}: the book holds no training distribution.")
        yield message.format(columns=listed(unchecked))


def _headlines(monitoring: Monitoring) -> list[Headline]:
    """Each tile names its months. Those of outcomes may end before those of applicants."""
    overall, months = monitoring.summary.iloc[0], _periods(monitoring, "month")
    months = months[months["period"] != NO_DATE]
    every, settled = _span(months), _span(months[months["outcomes"] > 0])
    fields = usual("approved_bad_rate", "gini", "approval_rate")
    headlines = []
    for name, field in fields.items():
        context = [every if name == "approval_rate" else settled]
        if not (expected := field.figure(overall[f"expected_{name}"])).is_missing:
            context.insert(0, _("expected {figure}", figure=expected))
            headlines.append(field.headline(overall[name], " · ".join(context)))
    stability = _with_subjects(monitoring.book, _overall_rows(monitoring.stability))
    judged = stability["psi"].where(stability["status"] != "not judged")
    worst = stability.iloc[int(judged.fillna(0).argmax())]
    context = [worst["subject"], every]
    highest = field_of("psi").figure(worst["psi"])
    headlines.append(Headline(_("Highest PSI"), highest, " · ".join(context)))
    if "exposure" in overall:
        lost = "loss" if "loss" in overall else "bad_exposure"
        for name, span in (("exposure", every), (lost, settled)):
            headlines.append(field_of(name).headline(overall[name], span))
    return [headline for headline in headlines if not headline.figure.is_missing]


def _span(months: pd.DataFrame) -> str:
    if len(months) < 2:
        return "".join(months["period"]) or _("all rows")
    return _("{first} to {last}", first=months["period"].iloc[0], last=months["period"].iloc[-1])


def _alert_blocks(monitoring: Monitoring, causes: list[tuple[Alert, str]]) -> Iterator[Block]:
    """Give a line for each cause. One about a rule goes on to say what that rule is."""
    book, alerts = monitoring.book, monitoring.worded_alerts()
    rules, lines = {rule.id: rule for rule in book.all_rules}, []
    for first, line in causes:
        if first.kind == "bad_rate" and (rule := rules.get(first.subject)):
            says = " " + _("{rule} says: {answer} {conditions}.")
            line += says.format(rule=rule.id, answer=answer(rule), conditions=_when(book, rule))
        lines.append(line)
    if lines:
        yield Bullets(_("What to do"), lines)
    if len(alerts) > len(lines):
        rows = [[alert.message] for alert in alerts]
        yield Table(_("Every alert"), [Field(_("Alert"))], rows, folded=True)


def _outcome_fields(rate: str) -> dict[str, Field]:
    return {**usual("outcomes", rate), f"expected_{rate}": Field(_("Expected"), "percent")}


def _override_blocks(monitoring: Monitoring) -> Iterator[Block]:
    if (table := monitoring.overrides) is None:
        return
    table = table.assign(name=list(map(rule_name, table["arm"], table["rule"])))
    fields = {"name": Field(_("Rule")), "said": Field(_("System said"), "decision")}
    if len(faults := table[table["said"] != table["decision"]]):
        shown = {**fields, "decision": Field(_("Book says"), "decision"), **usual("rows")}
        title = _("Where the system differs from the book")
        yield Table.of(title, faults, shown).ranked(faults["rows"])
    if "override_rate" not in table:
        yield from () if len(faults) else [_("The system's recorded decisions are the book's.")]
        return
    ends = {"approve": _("Approved"), "decline": _("Declined"), "open": _("No decision")}
    fields |= {name: Field(title, "count") for name, title in ends.items()}
    fields["override_rate"] = Field(_("Overturned"), "percent")
    fields |= _outcome_fields("bad_rate") | usual("alert")
    note = _(
        "⚑ marks a rule that is overturned more than {share} of the time, beyond chance. A "
        "referral is no override. Bad rates are of those approved in the end. Loans with an "
        "outcome but recorded as declined, which they leave out: {n}.",
        share=percent(MOST_OVERRIDDEN, 0),
        n=decimal(table["declined_outcomes"][table["rule"] == ALL].sum(), 0),
    )
    leads = (table["rule"] == ALL) | table["alert"] | (len(table) <= _MOST_UNFOLDED_OVERRIDES)
    yield Table.of(_("How the system's decisions ended"), table[leads], fields, note)
    if len(others := table[~leads]):
        rest = Table.of(_("The rules that are not flagged"), others, fields, folded=True)
        yield rest.ranked(others["override_rate"] * others["rows"], _MOST_UNFOLDED_OVERRIDES)


def _verdict_text(challenge: Challenge) -> str:
    text = {
        "better": _("The challenger is better."),
        "worse": _("The challenger is worse."),
        "trade-off": _("The challenger is a trade-off between approvals and bad rate."),
        "same": _("The challenger does about as well as the champion."),
        "open": _("There is no verdict on the challenger yet."),
        "unlike": _("There is no verdict on the challenger, since the arms are not alike."),
    }[challenge.verdict]
    if math.isnan(needed := challenge.loans_needed):
        return text
    more = _("If today's differences hold, it needs about {n} more loans with an outcome.")
    if math.isinf(needed):
        more = _("At today's differences, {most} times the loans would not give one.")
    return f"{text} {more.format(n=decimal(needed, 0), most=MOST_GROWTH)}"


def _challenger_blocks(challenge: Challenge | None) -> Iterator[Block]:
    if challenge is None:
        return
    arms = challenge.arms.assign(arm=[_("Champion"), _("Challenger")])
    fields = {"arm": Field(_("Arm")), **usual("rows"), "booked": Field(_("Booked"), "count")}
    yield Table.of(_("The two arms"), arms, fields | usual("outcomes"))
    note = _(
        "Approvals are all loans approved in the end. Money is per applicant, as if loans with no "
        "outcome did as the others do. Any profit decides the verdict. However often you look, "
        "the chance of ever reaching a false verdict is at most {rate}.",
        rate=percent(ERROR_RATE, 0),
    )
    yield effect_table(_("Challenger against champion"), challenge.effect, note, list(arms["arm"]))


def _periods(monitoring: Monitoring, grouping: str) -> pd.DataFrame:
    """Give the summary's months or segments, with the PSI of the rules and a flag."""
    rules_drift = monitoring.stability[monitoring.stability["kind"] == "rules"]
    n_alerts = Counter(monitoring.alerts["period"])
    flags = {period: f"⚑ {counted(n, 'alert')}" for period, n in n_alerts.items()}
    periods = monitoring.summary.assign(
        psi=rules_drift["psi"].to_numpy(),
        psi_alert=(rules_drift["status"] == "alert").to_numpy(),
        approved_bad_rate_alert=monitoring.summary["bad_rate_alert"],
        flag=[flags.get(period, "") for period in monitoring.summary["period"]],
    )
    return periods[periods["grouping"] == grouping]


def _summary_fields(monitoring: Monitoring) -> Fields:
    fields = {**usual("rows", "approval_rate"), "psi": Field(_("PSI of the rules"), "decimal", 3)}
    if monitoring.summary["outcomes"].iloc[0]:
        fields |= _outcome_fields("approved_bad_rate") | usual("gini")
        fields["expected_gini"] = Field(_("Expected Gini"), "decimal", 3)
    return fields


def _month_blocks(monitoring: Monitoring) -> Iterator[Block]:
    fields = {**_summary_fields(monitoring), **usual("flag")}
    if len(monitoring.summary) == 1:
        note = _("No date column was given, so there are no figures by month.")
        yield Table.of(_("All rows"), _periods(monitoring, "all"), fields, note)
    if (months := _periods(monitoring, "month")).empty:
        return
    note = ""
    if "approved_bad_rate" in fields:
        expected = [
            Series(_("Expected"), None, months["expected_approved_bad_rate"], MUTED, "dashed")
        ]
        yield _month_chart(months, "approved_bad_rate", fields["approved_bad_rate"], expected)
        note = _(
            "Expected figures are those of the {sample} sample, for the same mix of rules. A low "
            "bad rate in late months may only mean that those loans have not had time to go bad.",
            sample=sample_name(monitoring.reference).lower(),
        )
    watch_from, alert_from = monitoring.psi_bands
    limits = [
        Series(_("Alert from"), None, alert_from, MUTED, "dashed"),
        Series(_("Watch from"), None, watch_from, MUTED, "dotted"),
    ]
    yield _month_chart(months, "psi", fields["psi"], limits)
    yield Table.of(_("Each month"), months, {"period": period_field(_("Month")), **fields}, note)


def _month_chart(months: pd.DataFrame, metric: str, field: Field, guides: list[Series]) -> Chart:
    flagged = months[metric].where(months[f"{metric}_alert"])
    series = [
        Series(_("Actual"), None, months[metric], INK, marker="dot"),
        *guides,
        Series(_("Alert"), None, flagged, STRONG["decline"], "points", "circle"),
    ]
    return period_chart(field, list(months["period"]), series)


def _segment_blocks(monitoring: Monitoring) -> Iterator[Block]:
    if (segments := _periods(monitoring, "segment")).empty:
        return
    name = {"period": period_field(_("Segment"))}
    note = _("A segment is judged only against its own past, so this needs booking dates.")
    if (monitoring.summary["grouping"] == "month").sum() > 1:
        note = _("A segment's PSI and its alerts compare its later months with its earlier ones.")
    fields = {**name, **_summary_fields(monitoring), **usual("flag")}
    yield Table.of(_("Each segment"), segments, fields, note)
    if len(own_past := monitoring.approvals.query("kind == 'segment'")):
        fields = {**name, **_test_fields(_("Its earlier months"))}
        yield Table.of(_("Each segment's later approvals"), own_past, fields)


def _vintage_blocks(monitoring: Monitoring) -> Iterator[Block]:
    if (cohorts := monitoring.approvals.query("kind == 'cohort'")).empty:
        return
    curves = monitoring.vintages
    has_curves = len(curves) > len(cohorts)
    series = []
    for position, cohort in enumerate(cohorts.to_dict("records"), 1):
        own = curves[curves["cohort"] == cohort["period"]]
        label = _("A cohort (darker is later)")
        colour = faded(INK, 0.15 + 0.6 * position / len(cohorts))
        if cohort["alert"]:
            label, colour = _("Alert"), STRONG["decline"]
        series.append(Series(label, own["age"], own["bad_rate"], colour, marker="dot"))
    x, y = Axis(_("Months on book"), "count"), Axis(_("Gone bad"))
    yield Chart(_("Approvals gone bad, by cohort and age"), x, y, series, (FULL_WIDTH, 3.0))
    fields = {"age": Field(_("Months on book"), "count")}
    if monitoring.ages.as_of is not None:
        fields = {"period": Field(_("Cohort"))} | fields
    earlier, note = _("Earlier cohorts at that age"), ""
    if not has_curves:
        earlier = _("Earlier cohorts today")
        note = _(
            "The age at which each loan went bad was not given. So a cohort is flagged only if it "
            "is already worse than older cohorts are today."
        )
    yield Table.of(_("Each cohort's approvals"), cohorts, fields | _test_fields(earlier), note)


def _test_fields(compared_with: str) -> dict[str, Field]:
    expected = {"expected_bad_rate": Field(compared_with, "percent")}
    return usual("loans", "bad_rate") | expected | usual("alert")


def _money_blocks(monitoring: Monitoring) -> Iterator[Block]:
    if "approved_exposure" not in monitoring.summary:
        return
    yield _(
        'Amounts are sums of "{column}" over booked loans. An applicant who was declined or '
        "referred counts only if the table shows a loan.",
        column=monitoring.book.schema.exposure,
    )
    rules = _overall_rows(monitoring.rules).dropna(axis="columns", how="all")
    yield Table.of(_("Each rule"), rules.dropna(subset="exposure"), usual("rule", *MONEY))
    if len(monitoring.summary) > 1:
        periods = monitoring.summary.iloc[1:].dropna(axis="columns", how="all")
        fields = _period_fields(monitoring) | usual(*MONEY, prefix="approved_")
        yield Table.of(_("Approvals"), periods, fields)


def _stability_blocks(monitoring: Monitoring) -> Iterator[Block]:
    stability = _with_subjects(monitoring.book, monitoring.stability)
    overall = _overall_rows(stability).sort_values("psi", ascending=False)
    by_period = stability.iloc[len(overall) :]
    if len(by_period):
        overall["flag"] = _flags(stability, stability["status"] == "alert", _SUBJECT)
    fields = {
        "subject": Field(_("What")),
        **usual("psi"),
        "status": Field(_("Status"), words=_status_text),
        **usual("flag"),
    }
    if len(most_shifted := overall.head(_MAX_BARS).set_index("subject")["psi"].dropna()):
        yield bar_chart(_("What has shifted most"), most_shifted, fields["psi"])
    low, high = map(decimal, monitoring.psi_bands)
    note = _(
        "Against training. Watch from {low}, and alert from {high}, unless chance could explain it."
    ).format(low=low, high=high)
    yield Table.of(_("Population stability index"), overall, fields, note, is_small=True)
    bins = {
        **usual("column"),
        "bin": Field(_("Values")),
        "expected_share": Field(_("Share then"), "percent"),
        "share": Field(_("Share now"), "percent"),
    }
    title = _("Each column's distribution, then and now")
    shifts = (monitoring.bins["share"] - monitoring.bins["expected_share"]).abs()
    most_shifted_first = shifts.groupby(monitoring.bins["column"]).transform("sum")
    table = Table.of(title, monitoring.bins, bins, folded=True)
    yield table.ranked(most_shifted_first, 2 * PRINTED_ROWS)
    if len(by_period):
        fields = _period_fields(monitoring) | fields
        yield _details(_("PSI in detail"), by_period, fields, by_period["status"] == "alert")


def _rule_blocks(monitoring: Monitoring) -> Iterator[Block]:
    book, rules = monitoring.book, monitoring.rules
    hit_flags, bad_flags = (
        _flags(rules, rules[f"{rate}_alert"], ["rule"], prefix=title + _(": "))
        for rate, title in (("hit_rate", _("Hit rate")), ("bad_rate", _("Bad rate")))
    )
    overall = _overall_rows(rules).assign(flag=(hit_flags + " " + bad_flags).str.strip())
    fields = {
        **usual("rule", "rows"),
        "hit_rate": Field(_("Hit rate"), "percent"),
        "expected_hit_rate": Field(_("Expected"), "percent"),
        **(_outcome_fields("bad_rate") if overall["outcomes"].any() else {}),
        **usual("flag"),
    }
    yield Table.of(_("Each rule, then and now"), overall, fields)
    meanings = [[rule.id, answer(rule), _when(book, rule)] for rule in book.all_rules]
    headings = [Field(_("Rule")), Field(_("Effect")), Field(_("Conditions"))]
    yield Table(_("What each rule says"), headings, meanings)
    if len(rules) > len(overall):
        by_period = rules.iloc[len(overall) :]
        fields = _period_fields(monitoring) | fields | usual("alert")
        yield _details(_("Each rule in detail"), by_period, fields, by_period["alert"])


def _details(title: str, rows: pd.DataFrame, fields: Fields, is_flagged: pd.Series) -> Table:
    """Fold a long table away. On paper it has every flagged row or, if none, the last period."""
    is_printed = is_flagged if is_flagged.any() else rows["period"] == rows["period"].iloc[-1]
    printed = set(np.flatnonzero(is_printed).tolist())
    return Table.of(title, rows, fields, folded=True, printed_rows=printed)


def _quality_table(monitoring: Monitoring) -> Table:
    quality = _with_subjects(monitoring.book, _overall_rows(monitoring.quality))
    quality["flag"] = _flags(monitoring.quality, monitoring.quality["alert"], _SUBJECT)
    ever_occurs = quality["rate"] + quality["expected_rate"] > 0
    shown = quality[(quality["kind"] == "default") | ever_occurs]
    kind_words = {"default": _("hits"), "blank": _("blank"), "new": _("not accepted")}
    fields = {
        "subject": Field(_("What")),
        "kind": Field(_("Kind"), words=kind_words.__getitem__),
        "rate": Field(_("Share now"), "percent"),
        "expected_rate": Field(_("Share then"), "percent"),
        **usual("flag"),
    }
    note = _("Columns with none are left out.")
    return Table.of(_("Blanks, new values and the default rule"), shown, fields, note)


def _flags(
    table: pd.DataFrame, is_alert: pd.Series, keys: list[str], prefix: str = ""
) -> pd.Series:
    """For each of a table's overall rows, name the periods with an alert on the same `keys`."""
    periods = defaultdict(list)
    for period, *subject in table.loc[is_alert, ["period", *keys]].to_numpy():
        periods[tuple(subject)].append(period_name(period))
    flags = {subject: f"⚑ {prefix}{_(', ').join(names)}" for subject, names in periods.items()}
    overall = _overall_rows(table)
    texts = [flags.get(tuple(subject), "") for subject in overall[keys].to_numpy()]
    return pd.Series(texts, overall.index, dtype=object)


def _overall_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["period"] == ALL]


def _with_subjects(book: RuleBook, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(subject=[subject_name(book, *keys) for keys in table[_SUBJECT].to_numpy()])


def _period_fields(monitoring: Monitoring) -> dict[str, Field]:
    titles = {"month": _("Month"), "segment": _("Segment")}
    groupings = monitoring.summary["grouping"].unique()[1:]
    return {"period": period_field(" / ".join(titles[each] for each in groupings))}


def _status_text(status: str) -> str:
    return {
        "stable": _("Stable"),
        "watch": _("Watch"),
        "alert": f"⚑ {_('Alert')}",
        "too few": _("Too few to judge"),
        "not judged": _("Cannot be judged"),
    }[status]


def _when(book: RuleBook, rule: Rule) -> str:
    return " ".join(f"{keyword} {words}" for keyword, words in clauses(book, rule))
