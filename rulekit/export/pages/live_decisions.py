"""These sections of the monitoring page show underwriters' overrides, and a challenger's trial."""

import math
from collections.abc import Iterator

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.monitoring.alerts import rule_name
from rulekit.analysis.monitoring.challenger import ERROR_RATE, MOST_GROWTH, Challenge
from rulekit.analysis.monitoring.findings import Findings
from rulekit.analysis.monitoring.overrides import MOST_OVERRIDDEN
from rulekit.export.blocks import Block, Field, Table
from rulekit.export.pages.common import usual
from rulekit.export.pages.comparison import effect_table
from rulekit.model.tally import ALL

_MOST_UNFOLDED_OVERRIDES = 10


def outcome_fields(rate: str) -> dict[str, Field]:
    return {**usual("outcomes", rate), f"expected_{rate}": Field(_("Expected"), "percent")}


def alert_field() -> dict[str, Field]:
    return {"alert": Field(_("Flag"), words=lambda is_alert: f"⚑ {_('Alert')}" if is_alert else "")}


def override_blocks(found: Findings) -> Iterator[Block]:
    if (table := found.overrides) is None:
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
    fields |= {"override_rate": Field(_("Overturned"), "percent"), **outcome_fields("bad_rate")}
    fields |= alert_field()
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


def verdict_text(challenge: Challenge) -> str:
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


def challenger_blocks(challenge: Challenge | None) -> Iterator[Block]:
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
