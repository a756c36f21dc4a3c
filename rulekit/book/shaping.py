"""A step by which an analyst shaped a tree, as a book and a settings file record it."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rulekit._utils.validation import Names, NumberList, validated
from rulekit._utils.values import fold
from rulekit.book.data import Book
from rulekit.errors import RulekitError
from rulekit.model.risk import CutoffTarget
from rulekit.model.schema import Decision

Action = Literal["split", "move", "prune", "grow", "decide", "cutoffs"]

_OPTIONS_OF_ACTION: dict[Action, tuple[str, ...]] = {
    "split": ("column", "at", "groups", "blanks"),
    "move": ("column", "at", "groups", "blanks"),
    "prune": (),
    "grow": ("max_rules",),
    "decide": ("decision", "reason"),
    "cutoffs": ("target",),
}


def _in_lower_case(value: Any) -> Any:
    return fold(value) if isinstance(value, str) else value


def _as_branch(value: Any) -> Any:
    if isinstance(value, str) and value not in ("own", "auto"):
        raise RulekitError(
            f'blanks is "{value}". Give the number of the branch that takes them, from 0, or "own".'
        )
    return value


def _as_target(value: Any) -> Any:
    return value and _as_record(validated(CutoffTarget, value))


Blanks = Annotated[int, Field(ge=0)] | Literal["own", "auto"] | None


@dataclass(frozen=True, kw_only=True)
class ShapingStep:
    """One call of a `TreeEditor` method, which describes the options.

    `node` has the conditions that lead to the node from the root, in the language of written
    rules. `holdout_in_view` says that the editor was showing hold-out figures. The action "cutoffs"
    is for the whole book, and its `target` has the keywords of `set_cutoffs`.
    """

    action: Action
    node: tuple[str, ...] = ()
    column: str | None = None
    at: NumberList | None = None
    groups: Annotated[tuple[Names, ...], Field(min_length=1)] | None = None
    blanks: Annotated[Blanks, BeforeValidator(_as_branch)] = None
    max_rules: Annotated[int, Field(ge=2)] | None = None
    decision: Annotated[Decision, BeforeValidator(_in_lower_case)] | None = None
    reason: str | None = None
    target: Annotated[dict[str, Any] | None, BeforeValidator(_as_target)] = None
    holdout_in_view: bool = False

    def __post_init__(self) -> None:
        allowed = ("action", "node", "holdout_in_view", *_OPTIONS_OF_ACTION[self.action])
        if others := [name for name in self.as_record() if name not in allowed]:
            raise RulekitError(f"A step that is to {self.action} takes no {others[0]}.")
        if self.groups and (not any(self.groups) or self.groups.count(()) > 1):
            raise RulekitError(
                "groups needs a level, and only one group may be empty, for the rest."
            )
        if self.action == "cutoffs" and self.node:
            raise RulekitError("Cut-offs are for the whole book, so their step takes no node.")
        for action, needed in (("grow", "max_rules"), ("decide", "decision")):
            if self.action == action and getattr(self, needed) is None:
                raise RulekitError(f"A step that is to {action} needs {needed}.")

    def as_record(self) -> dict[str, Any]:
        """Give the step as plain data, without the options that it does not use."""
        return _as_record(self)


def _as_record(data: ShapingStep | CutoffTarget) -> dict[str, Any]:
    return {name: _as_lists(value) for name, value in asdict(data).items() if value is not None}


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value


def shaping_steps(book: Book) -> tuple[ShapingStep, ...]:
    """Give the steps that have shaped a book, oldest first."""
    records = book.provenance.settings.get("shaping", ())
    return tuple(validated(ShapingStep, record, "option") for record in records)
