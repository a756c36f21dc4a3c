"""This module measures what a book reaches of the limits that its cut-offs were chosen within."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from rulekit._utils.language import _
from rulekit.learning.cutoffs import Segments, by_decider, limits_of
from rulekit.learning.notes import Note
from rulekit.model.limits import Limit
from rulekit.scoring.rule_book import RuleBook


def reached(book: RuleBook, segments: Mapping[str, Segments], limit: Limit, name: str) -> float:
    """Give a limit's figure in a sample, or NaN if its segment was not counted there.

    Money is scaled to the size of the main sample, for which its bound is set.
    """
    samples = {(None, None): book.samples[name], **segments.get(name, {})}
    if (sample := samples.get((limit.column, limit.level))) is None:
        return math.nan
    loans, decisions = by_decider(book, sample)
    scale = 1.0
    if limit.setting == "min_lent":
        if loans.lent is None:
            return math.nan
        scale = book.samples[book.main_sample].total.weight / book.samples[name].total.weight
    return float(scale * replace(limit, column=None).figure(loans, decisions))


def limit_notes(book: RuleBook, segments: Mapping[str, Segments]) -> Iterator[Note]:
    """An edit may break a limit after the cut-offs were chosen."""
    for limit in limits_of(book) if book.main_sample in book.current_samples else ():
        if not limit.is_met(figure := reached(book, segments, limit, book.main_sample)):
            message = _("A limit is broken: the {subject} is {figure}, but must be {demand}.")
            words = {"subject": limit.subject, "demand": limit.demand()}
            yield Note(message.format(figure=limit.shown(figure), **words), serious=True)
