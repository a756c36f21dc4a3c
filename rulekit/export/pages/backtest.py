"""The pages of a back-test, and of the rules that mining found."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rulekit._utils.formatting import decimal, listed, number, percent, percent_range
from rulekit._utils.language import _
from rulekit.analysis.backtest import GIVEN, Backtest
from rulekit.export.blocks import (
    PRINTED_ROWS,
    Axis,
    Block,
    Chart,
    Field,
    Figure,
    Headline,
    Page,
    Section,
    Series,
    Table,
    sections_of,
)
from rulekit.export.pages.common import field_of, rejects_section, usual
from rulekit.export.palette import INK, MUTED, STRONG
from rulekit.model.counts import TEST, TRAIN
from rulekit.settings import COLUMN_SETTINGS
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted
from rulekit.text.written import mining_note

_SWEEP = ["rule", "column", "test", "present"]  # these tell one threshold from another
_MOST_SWEEPS = 24
_MOST_RULES_ACROSS = 15  # a table with a column for each rule shows so many
_MOST_PAIRS = 30
_FEWEST_HITS = 10  # for a bad rate in a month or segment


def backtest_page(tested: Backtest) -> Page:
    cautions = [note.text for note in tested.rejects.notes()] if tested.rejects else []
    sections = sections_of(
        Section("rules", _("Rules"), [_hits_table(tested), _dropping_table(tested)]),
        Section("decisions", _("Decisions"), [_decisions_table(tested)]),
        Section("samples", _("Samples"), _sample_tables(tested)),
        rejects_section(tested.rejects),
        Section("overlap", _("Overlap"), _overlap_blocks(tested)),
        Section("thresholds", _("Thresholds"), list(_sweep_blocks(tested))),
        Section("groups", _("By {column}", column=tested.by), list(_group_blocks(tested))),
    )
    return Page(
        title=_("Back-test of the policy"),
        finding=_with_weight(_finding(tested), tested.weight),
        headlines=_headlines(tested),
        warnings=[*tested.cautions, *cautions, *_warnings(tested)],
        sections=sections,
    )


def mining_page(found: pd.DataFrame) -> Page:
    if found.empty:
        finding = _("No rule stands out from what a search of chance data would find.")
        return Page(_("Mined rules"), finding=finding)
    finding = _(
        "{rules} would add to the policy. A rule's added hits are those that no rule above it "
        "catches.",
        rules=counted(len(found), "rule"),
    )
    fields = usual("rule", "when", "decision", "hits") | _amount_field()
    by_sample = {
        "added_hits": Field(_("{sample}: added hits"), "count"),
        "added_bad_rate": Field(_("{sample}: their bad rate"), "percent"),
        "approval_rate": Field(_("{sample}: approved so far"), "percent"),
    }
    for prefix, sample in (("", sample_name(TRAIN)), ("test_", sample_name(TEST))):
        for name, field in by_sample.items():
            fields[prefix + name] = Field(field.title.format(sample=sample), field.kind)
    fields[COLUMN_SETTINGS] = Field(_("Column settings"))
    table = Table.of(_("Rules, best first"), found, fields, mining_note())
    sections = [Section("rules", _("Rules"), [table])]
    finding = _with_weight(finding, found.attrs.get("weight"))
    return Page(_("Mined rules"), finding=finding, sections=sections)


def _with_weight(finding: str, column: str | None) -> str:
    note = _('Every figure is weighted by "{column}", the numbers of loans too.', column=column)
    return f"{finding} {note}" if column else finding


def _finding(tested: Backtest) -> str:
    main = tested.summary.iloc[0]
    declined, referred = percent(main["decline_rate"]), percent(main["refer_rate"])
    message = _("The policy declines {declined} of the loans, and refers {referred}.")
    sentences = [message.format(declined=declined, referred=referred)]
    if tested.has_outcomes and tested.exposure:
        message = _("Together those are {lent} of lending, of which {lost} went bad.")
        lent, lost = (
            main[name] - main[f"approved_{name}"] for name in ("exposure", "bad_exposure")
        )
        sentences.append(message.format(lent=decimal(lent, 0), lost=decimal(lost, 0)))
    if tested.has_outcomes:
        before, after = percent(main["bad_rate"]), percent(main["approved_bad_rate"])
        message = _("Its approvals have a bad rate of {after}, against {before} with no policy.")
        sentences.append(message.format(before=before, after=after))
    return " ".join(sentences)


def _headlines(tested: Backtest) -> list[Headline]:
    main = tested.summary.iloc[0]

    def against_all(name: str) -> Headline:
        context = _("{figure} with no policy", figure=field_of(name).figure(main[name]))
        return field_of(name).headline(main[f"approved_{name}"], context)

    amounts = ("exposure", "loss" if "loss" in main else "bad_exposure")
    headlines = [against_all(name) for name in amounts if name in main]
    approved = _("{n} of {total}", n=decimal(main["approved"], 0), total=decimal(main["rows"], 0))
    headlines.append(Headline(_("Approved"), Figure(main["approval_rate"], "percent"), approved))
    if tested.has_outcomes:
        headlines.append(against_all("bad_rate"))
    return headlines


def _warnings(tested: Backtest) -> list[str]:
    messages = {
        "dead": _("Catching nobody: {rules}."),
        "redundant": _("Dropping any one of these would change no decision: {rules}."),
        "no better": _("No better than picking loans at random: {rules}."),
    }
    rules = tested.rules
    warnings = [
        message.format(rules=listed(ids))
        for verdict, message in messages.items()
        if (ids := rules["rule"][rules["verdict"] == verdict].tolist())
    ]
    backwards = {
        "approve": _(
            "{rule} approves risky loans: {rate} of its hits went bad, against {all} of all."
        ),
        "refer": _("{rule} refers good loans: {rate} of its hits went bad, against {all} of all."),
        "decline": _(
            "{rule} declines good loans: {rate} of its hits went bad, against {all} of all."
        ),
    }
    for row in rules[rules["verdict"] == "backwards"].to_dict("records"):
        rates = {"rate": percent(row["bad_rate"]), "all": percent(tested.summary["bad_rate"][0])}
        warnings.append(backwards[row["decision"]].format(rule=row["rule"], **rates))
    unsure = rules[rules["unknown"] > 0]
    if not unsure.empty:
        counts = zip(unsure["rule"], unsure["unknown"], strict=True)
        sizes = [f"{rule} ({counted(n_rows, 'loan')})" for rule, n_rows in counts]
        message = _(
            "Blank or unreadable values leave some rules unknown: {rules}. Loans that no earlier "
            "rule decides are referred. A rule with if_blank set to pass lets blanks through."
        )
        warnings.append(message.format(rules=listed(sizes)))
    if n_open := tested.summary.iloc[0].get("no_outcome"):
        message = _("No outcome yet, and so in the hits but in no bad rate: {loans}.")
        warnings.append(message.format(loans=counted(n_open, "loan")))
    return warnings


def _amount_field() -> dict[str, Field]:
    """Name the amount of the loans that a rule catches, which the policy might not lend."""
    return {"exposure": Field(_("Amount"), "count")}


def _hits_table(tested: Backtest) -> Table:
    frame = tested.rules
    if tested.has_outcomes:
        ends = zip(frame["bad_rate_low"], frame["bad_rate_high"], strict=True)
        frame = frame.assign(interval=[percent_range(*pair) for pair in ends])
    fields = {
        **usual("rule", "when", "decision", "hits"),
        "unique_hits": Field(_("Unique"), "count"),
        "sequential_hits": Field(_("In turn"), "count"),
        "unknown": Field(_("Unknown"), "count"),
        **usual("bad_rate"),
        "interval": Field(_("95% interval"), "exact"),
        "lift": Field(_("Lift"), "times"),
        **_amount_field(),
        **usual("bad_rate_by_amount", "loss"),
    }
    note = _(
        "Unique: hits that no other rule catches. In turn: hits that no earlier rule catches. "
        "Unknown: rows that a blank or unreadable value keeps the rule from judging."
    )
    return Table.of(_("What each rule catches"), frame, fields, note)


def _dropping_table(tested: Backtest) -> Table:
    frame = tested.rules
    # Loans with no outcome are among the approvals, and would water the share down.
    if tested.has_outcomes and not tested.summary.iloc[0]["no_outcome"]:
        let_in = frame["approvals_if_dropped"].where(frame["decision"] != "approve")
        frame = frame.assign(bad_share=frame["bads_if_dropped"] / let_in.where(let_in > 0))
    fields = {
        "rule": Field(_("Rule")),
        "approvals_if_dropped": Field(_("More approvals"), "count"),
        "referrals_if_dropped": Field(_("More referrals"), "count"),
        "declines_if_dropped": Field(_("More declines"), "count"),
        "bads_if_dropped": Field(_("More bads approved"), "count"),
        "bad_share": Field(_("Bads per approval"), "percent"),
        "exposure_if_dropped": Field(_("More lent"), "count"),
        "bad_exposure_if_dropped": Field(_("More gone bad"), "count"),
        "loss_if_dropped": Field(_("More lost"), "count"),
    }
    return Table.of(_("What dropping one rule would do"), frame, fields)


def _decisions_table(tested: Backtest) -> Table:
    main = tested.summary.iloc[0]
    rows = [
        {"decision": decision, "loans": main[given], "share": main[given] / main["rows"]}
        | {name: main[f"{given}_{name}"] for name in ("bad_rate", "exposure") if name in main}
        for decision, given in GIVEN.items()
    ]
    fields = usual("decision", "loans", "share", "bad_rate") | _amount_field()
    return Table.of(_("What the policy decides"), pd.DataFrame(rows), fields)


def _sample_tables(tested: Backtest) -> list[Block]:
    if len(tested.summary) == 1:
        return []
    totals = {
        **usual("sample"),
        "rows": field_of("loans"),
        "approval_rate": Field(_("Approved"), "percent"),
        **usual("refer_rate", "decline_rate", "bad_rate"),
        "approved_bad_rate": Field(_("Bad rate of those approved"), "percent"),
        **usual("exposure", "bad_exposure", "loss", prefix="approved_"),
    }
    rules = {
        **usual("rule", "hits", "bad_rate"),
        "test_hits": Field(_("Hold-out hits"), "count"),
        "test_bad_rate": Field(_("Hold-out bad rate"), "percent"),
        "test_lift": Field(_("Hold-out lift"), "times"),
    }
    return [
        Table.of(_("The whole policy"), tested.summary, totals),
        Table.of(_("Each rule"), tested.rules, rules),
    ]


def _overlap_blocks(tested: Backtest) -> list[Block]:
    shared, ids = tested.overlap.to_numpy(), list(tested.overlap.index)
    pairs = [
        [ids[first], ids[second], both, both / shared[first, first], both / shared[second, second]]
        for first, second in itertools.combinations(range(len(ids)), 2)
        if (both := float(shared[first, second]))
    ]
    pairs.sort(key=lambda pair: -max(pair[3:]))
    fields = [
        Field(_("Rule")),
        Field(_("Other rule")),
        Field(_("Both catch"), "count"),
        Field(_("Share of the rule's hits"), "percent", 0),
        Field(_("Share of the other's"), "percent", 0),
    ]
    return [Table(_("The rules that overlap most"), fields, pairs[:_MOST_PAIRS])] if pairs else []


def _sweep_blocks(tested: Backtest) -> Iterator[Block]:
    if tested.sweeps.empty:
        return
    sweeps = list(tested.sweeps.groupby(_SWEEP, sort=False))
    for (rule, column, test, present), points in sweeps[:_MOST_SWEEPS]:
        title = f"{rule}: {column} {test} {number(float(str(present)))}"
        note = ""
        if tested.has_outcomes and points["approved_bads"].isna().any():
            note = _("No bad rate is shown where the extra approvals have no outcomes.")
        yield _sweep_chart(title, points, tested.sweeps, note)
    fields = usual("rule", "column")
    fields |= {"test": Field(_("Test")), "threshold": Field(_("Threshold"), "exact")}
    fields |= usual("hits") | {"bad_rate": Field(_("Their bad rate"), "percent")}
    fields |= usual("approval_rate", "refer_rate", "approved_bad_rate")
    fields |= usual("exposure", "bad_exposure", "loss", prefix="approved_")
    table = Table.of(_("Every threshold tried"), tested.sweeps, fields, folded=True)
    # Paper has each present threshold, and then those next to it.
    ranks = tested.sweeps.groupby(_SWEEP)["threshold"].rank()
    now = ranks.where(tested.sweeps["threshold"] == tested.sweeps["present"])
    distances = ranks - now.groupby([tested.sweeps[key] for key in _SWEEP]).transform("max")
    yield table.ranked(-distances.abs(), max(3 * len(sweeps), 2 * PRINTED_ROWS))


def _sweep_chart(title: str, points: pd.DataFrame, every: pd.DataFrame, note: str) -> Chart:
    """The scales suit `every` sweep, so that a threshold that matters little looks flat."""
    looks = {
        "approval_rate": (_("Policy approves (left)"), MUTED, "dot"),
        "approved_bad_rate": (_("Their bad rate (right)"), STRONG["decline"], "square"),
    }
    now = points[points["threshold"] == points["present"]]
    series: list[Series] = []
    axes: list[Axis] = []
    for name, (label, colour, marker) in looks.items():
        if name not in points:
            continue
        line = Series(label, points["threshold"], points[name], colour, "solid", marker)
        ring = Series(_("Now"), now["threshold"], now[name], INK, "points", "ring")
        series += [replace(each, on_right=bool(axes)) for each in (line, ring)]
        axes.append(Axis(field_of(name).title, reach=(every[name].min(), every[name].max())))
    x = Axis(points["column"].iloc[0], "decimal", reach=())
    return Chart(title, x, axes[0], series, note=note, right=axes[1] if axes[1:] else None)


def _group_blocks(tested: Backtest) -> Iterator[Block]:
    groups = tested.groups
    if groups.empty:
        return
    ids = tested.rules["rule"].tolist()[:_MOST_RULES_ACROSS]
    fields = {"group": Field(str(tested.by))}
    fields |= {f"rule {name}": Field(name, "percent") for name in ids}

    def rules_across(title: str, values: pd.Series, note: str = "") -> Table:
        wide = groups.assign(value=values).pivot(index="group", columns="rule", values="value")
        wide = wide.reindex(groups["group"].unique()).add_prefix("rule ").reset_index()
        return Table.of(title, wide, fields, note)

    if len(ids) < len(tested.rules):
        yield _("The first {n} rules are shown.", n=len(ids))
    yield rules_across(_("The share that each rule catches"), groups["share"])
    if "bad_rate" in groups:
        rates = groups["bad_rate"].where(groups["effective_hits"] >= _FEWEST_HITS)
        note = _("A rate is left out where the rule has under {n} hits.", n=_FEWEST_HITS)
        yield rules_across(_("Their bad rate"), rates, note)
