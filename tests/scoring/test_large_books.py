"""What callers ask for each rule or node must not read the whole book each time."""

import pickle
from dataclasses import replace

import rulekit
from rulekit import Interval
from rulekit.model.nodes import Node, path_to


class WatchedTree(tuple):
    n_read = 0

    def __getitem__(self, index):
        self.n_read += 1
        return super().__getitem__(index)

    def __iter__(self):
        return (self[index] for index in range(len(self)))


def full_tree(depth, breadth_first):
    """Each node is named by its turns from the root, and its condition is on that name."""
    names = [""]
    for name in names:
        if len(name) < depth:
            names += [name + "L", name + "R"]
    if not breadth_first:
        names.sort()
    nodes = [
        Node(
            (1, 1),
            Interval(name) if name else None,
            tuple(names.index(name + turn) for turn in "LR" if len(name) < depth),
        )
        for name in names
    ]
    return names, WatchedTree(nodes)


def test_a_path_is_found_whatever_the_order_of_the_nodes():
    for breadth_first in (False, True):
        names, tree = full_tree(4, breadth_first)
        for index, name in enumerate(names):
            expected = [name[: length + 1] for length in range(len(name))]
            assert [condition.column for condition in path_to(tree, index)] == expected


def test_a_path_reads_only_its_own_nodes():
    names, tree = full_tree(8, breadth_first=False)
    path_to(tree, names.index("RLRLRLRL"))
    assert len(tree) == 511 and tree.n_read < 20


def test_term_types_are_found_once_and_follow_a_change(book):
    given = rulekit.set_terms(book, {"limit": {"approve": 800}})
    assert given.term_types is given.term_types
    assert given.term_types == {"limit": "whole"}
    assert replace(given, rules=book.rules).term_types == {}
    assert b"term_types" not in pickle.dumps(given)
