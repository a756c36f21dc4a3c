"""These blocks show how much each column says about the outcome.

The ranking judges each column alone, on all the rows. The splits compare the columns at each node
of a tree.
"""

import pandas as pd

from rulekit._utils.formatting import decimal, listed
from rulekit._utils.language import _
from rulekit.analysis.ranking import Ranking
from rulekit.analysis.splits import WorkedTree
from rulekit.export.blocks import Block, Field, Page, Section, Table
from rulekit.export.pages.common import bar_chart, usual
from rulekit.learning.notes import left_out_words
from rulekit.model.nodes import depths
from rulekit.text.listing import with_weighting_note
from rulekit.text.wording import counted

_MAX_BARS = 20
_MAX_SPLITS = 40


def ranking_page(ranking: Ranking) -> Page:
    ranking, target = ranking.anonymous, ranking.target
    usable = _usable_columns(ranking)
    leaks = [name for name, flag in ranking.flags.items() if flag == "leak"]
    if best := [name for name in usable[:3] if ranking.bins[name].net_gain]:
        finding = _(
            "The strongest signal of {target} is in {columns}.", columns=listed(best), target=target
        )
    else:
        finding = _("No column says anything about {target}.", target=target)
    return Page(
        title=_("Columns ranked for {target}", target=target),
        subtitle=f"{counted(ranking.n_loans, 'row')} · {counted(len(ranking.columns), 'column')}",
        finding=finding,
        warnings=[_('"{column}" may give the outcome away.', column=name) for name in leaks],
        sections=[
            Section("ranking", _("Ranking"), ranking_blocks(ranking)),
            Section("bins", _("Bins"), [bins_table(ranking, name) for name in usable]),
        ],
    )


def ranking_blocks(ranking: Ranking) -> list[Block]:
    names = _usable_columns(ranking)[:_MAX_BARS]
    gains = [ranking.bins[name].net_gain for name in names]
    titles = [ranking.bins[name].column.title for name in names]
    axis = Field(_("Net information gain, in bits"), "decimal", 4)
    title = _("What each column says about the outcome, alone")
    return [bar_chart(title, pd.Series(gains, titles), axis, is_wide=True), ranking_table(ranking)]


def ranking_table(ranking: Ranking) -> Table:
    fields = {
        **usual("column"),
        "net_gain": Field(_("Net gain"), "decimal", 4),
        **usual("gain", "split_information", "gain_ratio"),
        "gini_gain": Field(_("Fall in impurity"), "decimal", 4),
        "iv": Field(_("IV"), "decimal", 3),
        "blanks": Field(_("Blanks"), "percent"),
        "best_split": Field(_("Best split")),
        **usual("flag"),
    }
    frame = ranking.anonymous.columns.reset_index()
    flag_words = {str(flag): words for flag, words in left_out_words().items()}
    flag_words["leak"] = _("a possible leak")
    frame["flag"] = frame["flag"].map(flag_words)
    # The best split of a column such as an id would be a very long list of levels.
    frame["best_split"] = frame["best_split"].mask(~frame["column"].isin(_usable_columns(ranking)))
    note = _(
        "Gains are in bits, over each column's bins. Net gain subtracts the gain that so many bins "
        "would show by chance. Impurity is Gini impurity, and IV is information value."
    )
    note = with_weighting_note(note, ranking.weighted_by)
    return Table.of(_("Columns, best first"), frame, fields, note)


def bins_table(ranking: Ranking, name: str) -> Table:
    fields = {
        "bin": Field(_("Bin")),
        **usual("rows", "share", "bad_rate"),
        "woe": Field(_("WoE"), "decimal", 2),
        "iv": Field(_("IV"), "decimal", 3),
    }
    title = ranking.bins[name].column.title
    return Table.of(title, ranking.bin_table(name), fields, is_small=True)


def splits_blocks(worked: WorkedTree) -> list[Block]:
    """Give a folded table of the candidate columns for each of the splits nearest the root."""
    split_nodes = [index for index, node in enumerate(worked.tree) if node.children]
    n_splits = len(split_nodes)
    split_nodes = [index for index in split_nodes if worked.tree[index].winner]
    shallowest_first = sorted(split_nodes, key=depths(worked.tree).__getitem__)
    shown = sorted(shallowest_first[:_MAX_SPLITS])
    intro = _("Open a node to see each column's best split there, and why one won.")
    if worked.criterion == "guided":
        intro += " " + _("Gains here are rises in the Gini that the guide expects.")
    if len(shown) < len(split_nodes):
        intro += " " + _("Only the top {n} splits are listed.", n=len(shown))
    if len(split_nodes) < n_splits:
        intro += " " + _("Splits that an edit changed, or whose rows it changed, are left out.")
    tables = [candidates_table(worked, index) for index in shown]
    return [intro, *tables] if tables else []


def candidates_table(worked: WorkedTree, index: int) -> Table:
    """Tabulate each column's best split at one node, and why it won or lost."""
    fields = usual("column", "gain", "split_information", "gain_ratio")
    fields["verdict"] = Field(_("Verdict"))
    weight = worked.node(index).weight
    size = _("weight {n}", n=decimal(weight, 0)) if worked.is_weighted else counted(weight, "row")
    title = _(
        "Node {n}: {place} ({rows}). {outcome}",
        n=index,
        place=worked.place(index),
        rows=size if worked.is_counted(index) else "?",
        outcome=worked.outcome(index),
    )
    return Table.of(title, worked.candidates(index).reset_index(), fields, folded=True)


def nodes_table(worked: WorkedTree) -> Table:
    node_depths = depths(worked.tree)
    rows = []
    for index, node in enumerate(worked.tree):
        indent = "| " * node_depths[index]
        weight = node.weight if worked.is_counted(index) else None
        rows.append([index, indent + worked.place(index), weight, worked.outcome(index)])
    fields = [
        Field(_("Node"), "count"),
        Field(_("Branch")),
        Field(_("Weight") if worked.is_weighted else _("Rows"), "count"),
        Field(_("Result")),
    ]
    return Table(_("The tree's nodes"), fields, rows)


def _usable_columns(ranking: Ranking) -> list[str]:
    """List, best first, the columns that are not left out. A possible leak is only a warning."""
    left_out = {name for name, flag in ranking.flags.items() if flag != "leak"}
    return [name for name in ranking.columns.index if name not in left_out]
