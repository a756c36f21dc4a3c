"""Columns ranked one by one, and the worked view of a tree's splits."""

from rulekit._utils.formatting import decimal, listed
from rulekit._utils.language import _
from rulekit.analysis.selection.ranking import Ranking
from rulekit.analysis.selection.splits import WorkedTree
from rulekit.export import charts
from rulekit.export.blocks import Block, Field, Page, Section, Table
from rulekit.learning.notes import left_out_words
from rulekit.nodes import depths
from rulekit.text.wording import counted

_MOST_BARS = 20
_MOST_SPLITS = 40


def ranking_page(ranking: Ranking, target: str, n_rows: int) -> Page:
    usable = _usable(ranking)
    leaks = [name for name, flag in ranking.flags.items() if flag == "leak"]
    finding = _("No column says anything about {target}.", target=target)
    if best := [name for name in usable[:3] if ranking.bins[name].net_gain]:
        finding = _(
            "Most is said about {target} by {columns}.", columns=listed(best), target=target
        )
    return Page(
        _("Columns ranked for {target}", target=target),
        f"{counted(n_rows, 'row')} · {counted(len(ranking.columns), 'column')}",
        finding,
        warnings=[_('"{column}" may give the outcome away.', column=name) for name in leaks],
        sections=[
            Section("ranking", _("Ranking"), ranking_blocks(ranking)),
            Section("bins", _("Bins"), [bins_table(ranking, name) for name in usable]),
        ],
    )


def ranking_blocks(ranking: Ranking) -> list[Block]:
    names = _usable(ranking)[:_MOST_BARS]
    gains = [ranking.bins[name].net_gain for name in names]
    chart = charts.bars(
        _("What each column says about the outcome, alone"),
        [ranking.bins[name].column.title for name in names],
        gains,
        [decimal(gain, 4) for gain in gains],
        _("Net information gain, in bits"),
        width=8.2,
    )
    return [chart, ranking_table(ranking)]


def ranking_table(ranking: Ranking) -> Table:
    fields = {
        "column": Field(_("Column")),
        "net_gain": Field(_("Net gain"), "decimal", 4),
        "gain": Field(_("Gain"), "decimal", 4),
        "split_information": Field(_("Split info"), "decimal", 4),
        "gain_ratio": Field(_("Gain ratio"), "decimal", 4),
        "gini_gain": Field(_("Fall in impurity"), "decimal", 4),
        "iv": Field(_("IV"), "decimal", 3),
        "blanks": Field(_("Blanks"), "percent"),
        "best_split": Field(_("Best split")),
        "flag": Field(_("Flag")),
    }
    frame = ranking.columns.reset_index()
    flags = {
        **{str(why): words for why, words in left_out_words().items()},
        "leak": _("a possible leak"),
    }
    frame["flag"] = frame["flag"].map(flags)
    frame["best_split"] = frame["best_split"].mask(frame["flag"].notna() & frame["bins"].gt(100))
    note = _(
        "Gains are in bits, over each column's bins. Net gain is less what that many bins gain by "
        "chance. Impurity is Gini impurity, and IV is information value."
    )
    return Table.of(_("Columns, best first"), frame, fields, note)


def bins_table(ranking: Ranking, name: str) -> Table:
    fields = {
        "bin": Field(_("Bin")),
        "rows": Field(_("Rows"), "count"),
        "share": Field(_("Share"), "percent"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "woe": Field(_("WoE"), "decimal", 2),
        "iv": Field(_("IV"), "decimal", 3),
    }
    title = ranking.bins[name].column.title
    return Table.of(title, ranking.bin_table(name), fields, is_small=True)


def splits_section(worked: WorkedTree) -> Section:
    forks = [index for index, node in enumerate(worked.tree) if node.children]
    depth = depths(worked.tree)
    shown = sorted(sorted(forks, key=depth.__getitem__)[:_MOST_SPLITS])
    intro = _("Open a node to see what each column offered there, and why one won.")
    if worked.criterion == "guided":
        intro += " " + _("Gains here are rises in the Gini that the guide expects.")
    if len(shown) < len(forks):
        intro += " " + _("Only the top {n} splits are listed.", n=len(shown))
    tables = [candidates_table(worked, index) for index in shown]
    return Section("splits", _("Splits"), [intro, *tables] if tables else [], on_paper=False)


def candidates_table(worked: WorkedTree, index: int) -> Table:
    fields = {
        "column": Field(_("Column")),
        "gain": Field(_("Gain"), "decimal", 4),
        "split_information": Field(_("Split info"), "decimal", 4),
        "gain_ratio": Field(_("Gain ratio"), "decimal", 4),
        "verdict": Field(_("Verdict")),
    }
    title = _(
        "Node {n}: {place} ({rows}). {outcome}",
        n=index,
        place=worked.place(index),
        rows=counted(worked.node(index).weight, "row"),
        outcome=worked.outcome(index),
    )
    return Table.of(title, worked.candidates(index).reset_index(), fields, folded=True)


def nodes_table(worked: WorkedTree) -> Table:
    rows = [
        [index, "| " * depth + worked.place(index), node.weight, worked.outcome(index)]
        for index, (node, depth) in enumerate(zip(worked.tree, depths(worked.tree), strict=True))
    ]
    fields = [
        Field(_("Node"), "count"),
        Field(_("Branch")),
        Field(_("Rows"), "count"),
        Field(_("Result")),
    ]
    return Table(_("The tree's nodes"), fields, rows)


def _usable(ranking: Ranking) -> list[str]:
    return [name for name in ranking.columns.index if ranking.flags.get(name, "leak") == "leak"]
