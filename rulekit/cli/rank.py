"""rulekit rank, and rulekit splits"""

from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import publish, show
from rulekit.cli.options import Texts, option


def rank(
    context: typer.Context,
    data: o.PlanData = None,
    target: o.Target = None,
    bad: o.Bad = None,
    out: o.PageOut = None,
    config: o.Config = None,
    binning: Annotated[str, option("Cut numbers by tree, frequency or width.", "HOW")] = "tree",
    n_bins: Annotated[int, option("The most bins of a number [5].", "N")] = 5,
    bins: Annotated[Texts, option("Print this column's bins; * for all.", "COL")] = None,
    exclude: o.Exclude = None,
    keep: o.Keep = None,
    categorical: o.Categorical = None,
    special: o.Special = None,
    ordered: o.Ordered = None,
    weight: o.Weight = None,
    weights_are_counts: o.WeightsAreCounts = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
) -> None:
    """Rank columns by what each says about the outcome.

    Uses every row of the file. The page has a chart, and each column's bins.
    """
    from rulekit._utils.progress import showing
    from rulekit._utils.values import matched_names, require_columns
    from rulekit.cli.jobs.build_options import Plan
    from rulekit.cli.jobs.study import rank_file
    from rulekit.export.pages.ranking import bins_table, ranking_page, ranking_table
    from rulekit.export.terminal import block_text

    plan = Plan.of(o.given(context, "config", "out", "binning", "n_bins", "bins"), config)
    o.check_page_out(out, plan.data)
    with showing():
        ranking, target, n_rows = rank_file(plan, binning, n_bins)
    wanted = list(ranking.bins) if bins == ["*"] else matched_names(bins or [], ranking.bins)
    require_columns(wanted, ranking.bins, "with bins to show")
    tables = [ranking_table(ranking), *(bins_table(ranking, name) for name in wanted)]
    show(*map(block_text, tables))
    publish(ranking_page(ranking, target, n_rows), out, "ranking")


def splits(
    book: o.Book,
    node: Annotated[int | None, option("Show every column's offer at this node.", "N")] = None,
) -> None:
    """Show how each split of a book's tree was chosen."""
    from rulekit.analysis.selection.splits import WorkedTree
    from rulekit.export.pages.ranking import candidates_table, nodes_table
    from rulekit.export.terminal import block_text
    from rulekit.io.loading import load

    worked = WorkedTree.of(load(book))
    show(block_text(nodes_table(worked) if node is None else candidates_table(worked, node)))
