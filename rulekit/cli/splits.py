"""This module defines the `rulekit splits` command."""

from typing import Annotated

from rulekit.cli import options
from rulekit.cli.messages import show
from rulekit.cli.options import option


def splits(
    book: options.Book,
    node: Annotated[int | None, option("Show each column's best split at this node.", "N")] = None,
) -> None:
    """Show how each split of a book's tree was chosen."""
    from rulekit.analysis.splits import WorkedTree
    from rulekit.export.pages.ranking import candidates_table, nodes_table
    from rulekit.export.terminal import block_text
    from rulekit.io.book_files import load

    tree = WorkedTree.of(load(book))
    table = nodes_table(tree) if node is None else candidates_table(tree, node)
    show(block_text(table))
