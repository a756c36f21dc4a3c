"""Every option of a build, from flags or from a TOML file, and the file that repeats a run."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field

from rulekit._utils.validation import validated
from rulekit._utils.values import matched_names
from rulekit.errors import RulekitError, file_error, suggestion
from rulekit.io.tables import ReadOptions
from rulekit.learning.settings import Settings

_PATHS = ("data", "test", "out", "template")
_NO_LIMIT = "none"  # TOML has no null
_LIMITS = ("max_rules", "max_depth", "max_conditions", "max_bins", "min_samples_split", "pruning")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`reading` holds options of `read_table`, and `learning` those of `learn`."""

    data: Path
    out: Path = Path("out")
    test: Path | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    split_by: str | None = None
    by: str | None = None
    resamples: Annotated[int, Field(ge=2, le=1000)] | None = None
    boosted: bool = False
    tune: bool = False
    folds: int = 5
    grid: Mapping[str, list[Any]] = field(default_factory=dict)
    title: str | None = None
    template: Path | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)
    learning: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, flags: Mapping[str, Any], config: Path | None = None) -> Self:
        """Flags overrule the file. A flag that names columns adds to the file's columns."""
        options = read_config(config) if config else {}
        for name, value in flags.items():
            before = options.get(name)
            if isinstance(before, dict) and isinstance(value, dict):
                value = before | value
            elif isinstance(before, list) and isinstance(value, list):
                value = list(dict.fromkeys([*before, *value]))
            options[name] = value
        if "test" in flags and "holdout" not in flags:
            options.pop("holdout", None)
        own = [each.name for each in fields(cls) if each.name not in ("reading", "learning")]
        groups = {"reading": ReadOptions, "learning": Settings}
        parts: dict[str, Any] = {name: {} for name in groups}
        homes = {each.name: parts[name] for name, shape in groups.items() for each in fields(shape)}
        homes |= dict.fromkeys(own, parts)
        for name, value in options.items():
            if name not in homes:
                raise RulekitError(
                    f'{config}: there is no setting "{name}". {suggestion(name, homes)}'
                )
            homes[name][name] = None if name in _LIMITS and value == _NO_LIMIT else value
        for name, remedy in (
            ("data", "Name the loan file"),
            ("target", "Name the outcome column with --target"),
        ):
            if name not in options and not (name == "target" and "guide" in options):
                raise RulekitError(f"{remedy}, or set {name} in the file given to --config.")
        for other in ("split_by", "holdout"):
            if "test" in options and other in options:
                raise RulekitError(f"test and {other} are two ways to get a hold-out: give one.")
        plan = validated(cls, parts)
        if plan.split_by and not plan.holdout:
            raise RulekitError("split_by needs a holdout above 0.")
        if not plan.tune and (unused := [n for n in ("folds", "grid") if n in options]):
            raise RulekitError(f"{unused[0]} has no effect without tune.")
        validated(ReadOptions, plan.reading)
        Settings.of(plan.learning)
        grid = {n: [None if v == _NO_LIMIT else v for v in each] for n, each in plan.grid.items()}
        return replace(plan, grid=grid)

    @property
    def settings(self) -> Settings:
        return Settings.of(self.learning)

    def matched_to(self, columns: list[str]) -> Self:
        """With each column named as the table spells it."""

        def one(name: str) -> str:
            found = matched_names([name], columns)
            return found[0] if len(found) == 1 else name

        learning, settings = dict(self.learning), self.settings
        for setting in settings.named_columns().keys() & learning.keys():
            value = getattr(settings, setting)
            if isinstance(value, Mapping):
                learning[setting] = {one(name): each for name, each in value.items()}
            elif value is not None:
                is_list = isinstance(value, tuple)
                learning[setting] = matched_names(value, columns) if is_list else one(value)
        return replace(
            self,
            learning=learning,
            split_by=self.split_by and one(self.split_by),
            by=self.by and one(self.by),
        )

    def to_toml(self) -> str:
        """The options given, with paths that lead from the output folder."""
        options = {each.name: getattr(self, each.name) for each in fields(self)}
        del options["out"], options["reading"], options["learning"]
        options["grid"] = {
            n: [_NO_LIMIT if v is None else v for v in each] for n, each in self.grid.items()
        } or None
        if not self.boosted:
            del options["boosted"]
        if not self.tune:
            del options["tune"], options["folds"]
        if self.test:
            del options["holdout"]
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() & _PATHS:
            options[name] = _path_from(self.out, options[name])
        settings = self.settings
        for name in (*self.learning, "preset", "seed"):
            value = getattr(settings, name)
            if value is not None or name in _LIMITS:
                options[name] = _NO_LIMIT if value is None else value
        options |= self.reading
        return "# Repeat this run with: rulekit build --config THIS_FILE\n" + tomli_w.dumps(options)


def read_config(path: Path) -> dict[str, Any]:
    try:
        options = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise file_error(path, "read", error) from error
    except (ValueError, RecursionError) as error:
        raise RulekitError(f"{path}: this is not valid TOML in UTF-8 ({error}).") from error
    options = {name.replace("-", "_"): value for name, value in options.items()}
    for name in options.keys() & _PATHS:
        options[name] = path.parent / str(options[name])
    return options


def _path_from(folder: Path, path: Path) -> str:
    start, end = folder.resolve(), path.resolve()
    return Path(os.path.relpath(end, start) if start.anchor == end.anchor else end).as_posix()
