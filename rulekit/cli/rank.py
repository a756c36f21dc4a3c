"""This module defines the `rulekit rank` command."""

from typing import Annotated

import typer

from rulekit.cli import options
from rulekit.cli.messages import save_page, show, show_population
from rulekit.cli.options import Texts, option


def rank(
    context: typer.Context,
    data: options.LoanData = None,
    target: options.Target = None,
    bad: options.Bad = None,
    good: options.Good = None,
    where: options.Where = None,
    derive: options.Derive = None,
    out: options.PageOut = None,
    force: options.Force = False,
    config: options.Config = None,
    binning: Annotated[str, option("Cut numbers by tree, frequency or width.", "HOW")] = "tree",
    n_bins: Annotated[int, option("The most bins of a number [5].", "N")] = 5,
    bins: Annotated[Texts, option("Print this column's bins; * for all.", "COL")] = None,
    exclude: options.Exclude = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    special: options.Special = None,
    ordered: options.Ordered = None,
    weight: options.Weight = None,
    weights_are_counts: options.WeightsAreCounts = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Rank columns by what each says about the outcome.

    Keeps back no hold-out. The page has a chart, and each column's bins.
    """
    from rulekit._utils.progress import showing
    from rulekit._utils.values import matched_names, require_columns
    from rulekit.cli.jobs.build_options import BuildOptions
    from rulekit.cli.jobs.loan_file import rank_file
    from rulekit.cli.jobs.outputs import PageFiles
    from rulekit.cli.jobs.population import with_population
    from rulekit.export.pages.ranking import bins_table, ranking_page, ranking_table
    from rulekit.export.terminal import block_text

    flags = options.given_settings(
        context, skip=("config", "force", "out", "binning", "n_bins", "bins")
    )
    build_options = BuildOptions.from_flags(flags, config)
    files = PageFiles(out, "ranking", force=force, inputs=[config, *build_options.inputs])
    with showing():
        ranking, target, n_rows, warnings = rank_file(build_options, binning, n_bins)
    columns = list(ranking.bins) if bins == ["*"] else matched_names(bins or [], ranking.bins)
    require_columns(columns, ranking.bins, "with bins to show")
    tables = [ranking_table(ranking), *(bins_table(ranking, name) for name in columns)]
    show(*map(block_text, tables))
    show_population(build_options.where, warnings)
    page = ranking_page(ranking, target, n_rows)
    save_page(with_population(page, build_options.where, warnings), files)
