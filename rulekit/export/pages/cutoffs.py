"""Where the book cuts, and what every other cut-off would give."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.formatting import listed, number, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Section, Table
from rulekit.export.palette import INK, STRONG
from rulekit.model.figures import later_sample
from rulekit.model.kinds import kind_of
from rulekit.risk import Policy
from rulekit.rules import RuleBook
from rulekit.text.listing import sample_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MARKED = 40


def section(result: Evaluation) -> Section:
    blocks: list[Block] = []
    if result.book.main_sample in set(result.strategy["sample"]):
        blocks = [*filter(None, [cutoffs_note(result.book)])]
        blocks += [
            _curve(result, each)
            for each in ("approved_bad_rate", "profit")
            if each in result.strategy and result.book.has_bad_rates
        ]
        blocks.append(_strategy_table(result))
    return Section("cutoffs", _("Cut-offs"), blocks)


def cutoffs_note(book: RuleBook) -> str:
    if book.cutoffs is None:
        return ""
    note = _(
        "The book approves at a risk up to {approve}, declines from {decline}, and refers between.",
        approve=percent(book.cutoffs.approve),
        decline=percent(book.cutoffs.decline),
    )
    if book.cutoffs.policy:
        aims = listed(list(_aims(book.cutoffs.policy, book.schema.exposure)))
        sample = sample_name(book.main_sample).lower()
        return f"{note} " + _(
            "They were chosen on the {sample} sample for {aims}.", sample=sample, aims=aims
        )
    starting = _(
        "These are starting values, not policy: the portfolio's bad rate, and three times its odds."
    )
    if not book.has_bad_rates:
        starting = _("These are starting values, not policy.")
    return f"{note} {starting}" if book.cutoffs.starting else note


def _aims(policy: Policy, exposure: str | None) -> Iterator[str]:
    if policy.approval_rate is not None:
        yield _("an approval rate near {share}", share=percent(policy.approval_rate))
    elif policy.gain and policy.loss:
        gain, loss = number(policy.gain), number(policy.loss)
        if exposure:
            gain, loss = (f"{each} × {exposure}" for each in (gain, loss))
        yield _(
            "the most profit (a good loan gains {gain}, a bad one loses {loss})",
            gain=gain,
            loss=loss,
        )
    if policy.max_bad_rate is not None:
        yield _("a bad rate among approvals of at most {share}", share=percent(policy.max_bad_rate))
    if policy.refer_rate is not None:
        yield _("a share referred near {share}", share=percent(policy.refer_rate))


def profit_decimals(result: Evaluation) -> int:
    """Enough to tell neighbouring cut-offs apart, whether it is in money or a share of a loan."""
    return 2 if "profit" in result.strategy and result.strategy["profit"].max() >= 10 else 4


def _titles() -> dict[str, str]:
    return {
        "approval_rate": _("Approval rate"),
        "approved_bad_rate": _("Bad rate among approvals"),
        "profit": _("Profit per applicant"),
    }


def _strategy_table(result: Evaluation) -> Table:
    book, every = result.book, result.strategy
    names = [
        name for name in (book.main_sample, later_sample(book)) if name in set(every["sample"])
    ]
    table = every[every["sample"] == names[0]].filter(["risk", "score", "chosen"])
    fields = {"score": Field(_("Score from"), "count"), "risk": Field(_("Risk up to"), "percent")}
    if not kind_of(book).has_score:
        last = [", ".join(r.id for r in book.rules if r.risk == risk) for risk in table["risk"]]
        table, fields = table.assign(rules=last), {"rules": Field(_("Approve down to"))} | fields
    for name in names:
        # A later sample may have nobody at some risks, where its figures stay as they were.
        own = pd.merge_asof(table[["risk"]], every[every["sample"] == name], on="risk")
        for figure, title in _titles().items():
            if figure in own and own[figure].notna().any():
                table[f"{name} {figure}"] = own[figure].to_numpy()
                words = _("{sample} {figure}", sample=sample_name(name or ""), figure=title.lower())
                fields[f"{name} {figure}"] = (
                    Field(words, "decimal", profit_decimals(result))
                    if figure == "profit"
                    else Field(words, "percent")
                )
    table["mark"] = ["◀" * chosen for chosen in table["chosen"]]
    fields["mark"] = Field(_("Chosen"))
    return Table.of(_("Every possible cut-off"), table, fields, folded=len(table) > _MOST_MARKED)


def _curve(result: Evaluation, figure: str) -> Chart:
    main, later = result.book.main_sample, later_sample(result.book)
    strategy, chosen = result.strategy, result.measured[result.judged_on or ""]

    def draw(axes: "Axes") -> None:
        for name, colour, line in ((main, STRONG[None], "--"), (later, INK, "-")):
            if len(own := strategy[strategy["sample"] == name]):
                style = line if len(own) > _MOST_MARKED else f".{line}"
                x, y = own["approval_rate"], own[figure]
                axes.plot(x, y, style, color=colour, lw=1.2, ms=4, label=sample_name(name or ""))
        point = (chosen.approval_rate, getattr(chosen, figure))
        axes.plot(*point, "o", ms=9, mfc="none", mew=2, c=STRONG["approve"], label=_("This book"))
        axes.set(xlabel=_("Approval rate"), ylabel=_titles()[figure], xlim=(0, 1.02))
        charts.in_percent(axes.xaxis)
        if figure != "profit":
            axes.set_ylim(0, None)
            charts.in_percent(axes.yaxis)
        charts.legend_above(axes)

    title = (
        _("What each cut-off would earn")
        if figure == "profit"
        else _("What approving more would cost")
    )
    return Chart(title, draw, (4.0 if "profit" in strategy else 8.2, 3.0))
