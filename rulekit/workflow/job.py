"""A job's settings are gathered here, from keywords and a TOML file.

They are also written back as the settings.toml that repeats a build.
"""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import tomlkit

from rulekit._utils.files import same_file
from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas, matched_names, named_columns
from rulekit.errors import RulekitError, file_error, suggestion, warn
from rulekit.io.output.guard import warn_if_mixed
from rulekit.io.policy_files import with_files_read
from rulekit.io.tables import ReadOptions
from rulekit.learning.settings import Settings, as_plain_data
from rulekit.settings import (
    JOB_SETTINGS,
    LEARN_SETTINGS,
    READ_SETTINGS,
    SETTINGS,
    SETTINGS_OF_JOBS,
    JobSettings,
)

SETTINGS_NAME = "settings.toml"

Source = Path | pd.DataFrame  # of loans

_NO_LIMIT = "none"  # TOML and flags have no None
_TABLES = ("data", "test", "declined")
_PATHS = (*_TABLES, "out", "template", "policy", "reasons")


@dataclass(frozen=True, kw_only=True)
class Job(JobSettings):
    """Everything that the user chose for one run on past loans.

    Attributes:
        data: The past loans. `test` and `declined` are also a path or a table, if they are given.
        out: The folder that a build writes in, if any.
        config: The settings file, if any.
        overruled: The settings that were given beside that file.
        learn_options: The keywords for `learn`, with any policy and reasons read from their files.
        read_options: The keywords for `read_table`.
        inputs: The files that are read, other than `config`.
        check: The function that checks `learn_options`.
    """

    data: Source
    out: Path | None
    config: Path | None
    overruled: tuple[str, ...]
    learn_options: dict[str, Any]
    read_options: Mapping[str, Any]
    inputs: tuple[Path, ...]
    check: Callable[[dict[str, Any]], Settings]

    @classmethod
    def of(
        cls,
        command: str,
        keywords: Mapping[str, Any],
        config: str | Path | None = None,
        check: Callable[[dict[str, Any]], Settings] = Settings.of,
    ) -> Self:
        """Combine the keywords with those settings in the file `config` that the command uses."""
        if not isinstance(config, str | os.PathLike | None):
            raise RulekitError("`config=` is the path of a TOML file. Give a dict as keywords.")
        config = None if config is None else Path(config)
        # Only to `learn` does None mean something: that there is no limit.
        keywords = {
            name: value
            for name, value in keywords.items()
            if value is not None or name in LEARN_SETTINGS
        }
        given = _combined(command, keywords, config)
        given |= {name: _as_source(given[name]) for name in _TABLES if name in given}
        own = {name: value for name, value in given.items() if name in JOB_SETTINGS}
        checked = validated(JobSettings, own)
        _refuse_contradictions(checked, given)
        grid = {name: list(map(_parse_limit, values)) for name, values in checked.grid.items()}
        learn_options = {
            name: _parse_limit(value) if LEARN_SETTINGS[name].takes_none else value
            for name, value in given.items()
            if name in LEARN_SETTINGS
        }
        named = (given.get(name) for name in (*_TABLES, "policy", "reasons"))
        # A policy's text may be a condition, and Path.exists would fail on a long one.
        files = [each for each in named if isinstance(each, str | Path) and os.path.lexists(each)]
        job = cls(
            **vars(replace(checked, grid=grid)),
            data=given["data"],
            out=Path(given["out"]) if "out" in given else None,
            config=config,
            overruled=tuple(name for name in keywords if name != "out"),
            learn_options=with_files_read(learn_options),
            read_options={name: value for name, value in given.items() if name in READ_SETTINGS},
            inputs=tuple(map(Path, files)),
            check=check,
        )
        _checked_before_any_slow_work = job.reading, job.settings
        return job

    @cached_property
    def settings(self) -> Settings:
        """The checked settings of `learn`, with the preset's values filled in."""
        return self.check(self.learn_options)

    @cached_property
    def reading(self) -> ReadOptions:
        return validated(ReadOptions, self.read_options)

    @property
    def has_own_config(self) -> bool:
        """Whether the settings file is the one that the build writes in its folder."""
        if self.config is None or self.out is None:
            return False
        is_beside = same_file(self.config.parent, self.out)
        return is_beside and same_file(self.config, self.out / SETTINGS_NAME)

    @property
    def can_be_saved(self) -> bool:
        """Whether TOML can hold the settings. It cannot hold a table, or a model as the guide."""
        has_table = any(isinstance(each, pd.DataFrame) for each in (self.test, self.declined))
        return not has_table and isinstance(self.settings.guide, str | None)

    def match_columns(self, columns: list[str]) -> Self:
        """Return a copy in which every column's name is spelt as it is in `columns`."""

        def matched(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {matched(key): entry for key, entry in value.items()}
            if isinstance(value, tuple):
                return matched_names(value, columns)
            matches = matched_names([value], columns) if isinstance(value, str) else []
            return matches[0] if len(matches) == 1 else value

        options = dict(self.learn_options)
        for name in self.settings.named_columns().keys() & options.keys():
            options[name] = matched(getattr(self.settings, name))
        return replace(
            self, learn_options=options, split_by=matched(self.split_by), by=matched(self.by)
        )

    def grouped_by(self, column: str | None) -> Self:
        """Return a copy whose `group` is a column that was recognised, unless one was given."""
        if column is None or self.settings.group:
            return self
        warn(
            f'Took "{column}" for the customer, whose rows stay together in training or in the '
            "hold-out. If it is not, set `group=`."
        )
        return replace(self, learn_options={**self.learn_options, "group": column})

    def settings_file(self, folder: Path) -> bytes | None:
        """Give the settings.toml in `folder` that repeats this run, or None if it does already."""
        entries = self._own_entries(folder) | self._learn_entries() | dict(self.read_options)
        if self.config and self.has_own_config:
            return _amended(self.config, entries, self.overruled)
        command = "rulekit build" if "data" in entries else "rulekit build DATA"
        heading = f"# Repeat this run with: {command} --config THIS_FILE\n"
        return _encoded(heading + tomlkit.dumps(entries))

    def _own_entries(self, folder: Path) -> dict[str, Any]:
        """Return the job's own settings as TOML values, without those that have no effect."""
        entries = {name: getattr(self, name) for name in ("data", *JOB_SETTINGS)}
        entries["grid"] = as_plain_data(self.grid, none=_NO_LIMIT) or None
        if isinstance(self.data, pd.DataFrame):
            del entries["data"]
        if not self.tune:
            del entries["folds"]
        if self.test:
            del entries["holdout"]
        return {
            name: _relative_path(value, folder) if isinstance(value, Path) else value
            for name, value in entries.items()
            if value is not None and value is not False
        }

    def _learn_entries(self) -> dict[str, Any]:
        """Return the given settings of `learn` as TOML values, with the preset and the seed."""
        return {
            name: as_plain_data(getattr(self.settings, name), none=_NO_LIMIT)
            for name in (*self.learn_options, "preset", "seed")
            if getattr(self.settings, name) is not None or LEARN_SETTINGS[name].takes_none
        }


def read_settings(path: Path) -> dict[str, Any]:
    """Read a TOML settings file. Its keys may have hyphens, and its paths are relative to it."""
    try:
        entries = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise file_error(path, "read", error) from error
    except (ValueError, RecursionError) as error:
        raise RulekitError(f"{path}: this is not valid TOML in UTF-8 ({error}).") from error
    entries = {name.replace("-", "_"): value for name, value in entries.items()}
    for name in entries.keys() & _PATHS:
        is_written_out = name in ("policy", "reasons") and not isinstance(entries[name], str)
        if not is_written_out:
            entries[name] = path.parent / str(entries[name])
    return entries


def _combined(command: str, keywords: Mapping[str, Any], config: Path | None) -> dict[str, Any]:
    """Let keywords overrule the file, except that one that names columns adds to the file's."""
    used, known = ("data", "out", *SETTINGS_OF_JOBS[command]), ("data", "out", *SETTINGS)
    given = {}
    if config:
        given = read_settings(config)
        warn_if_mixed(config)
    for name in [*given, *keywords]:
        if name not in known:
            problem = f"{config}: there is" if name in given else "There is"
            raise RulekitError(f'{problem} no setting "{name}". {suggestion(name, known)}')
    given = {name: value for name, value in given.items() if name in used}
    if "test" in keywords and "holdout" not in keywords:
        given.pop("holdout", None)  # `test` overrules the file's way of getting a hold-out
    for name, value in keywords.items():
        if name not in used:
            raise RulekitError(f"`{name}=` has no effect on {command}.")
        earlier = given.get(name)
        adds = name in SETTINGS and SETTINGS[name].repeats and value is not None
        if adds and isinstance(earlier, dict) and isinstance(value, Mapping):
            given[name] = {**earlier, **value}
        elif adds and isinstance(earlier, list) and SETTINGS[name].names_columns:
            added = [value] if isinstance(value, str) else value
            given[name] = list(dict.fromkeys([*earlier, *added]))
        else:
            given[name] = value
    return given


def _refuse_contradictions(checked: JobSettings, given: Mapping[str, Any]) -> None:
    if "data" not in given:
        raise RulekitError("Name the loan file, or set data in the file given to `config=`.")
    for other in ("split_by", "holdout"):
        if "test" in given and other in given:
            raise RulekitError(f"`test=` and `{other}=` are two ways to get a hold-out: give one.")
    if checked.split_by and not checked.holdout:
        raise RulekitError("`split_by=` needs a `holdout=` above 0.")
    for name in ("folds", "grid"):
        if name in given and not checked.tune:
            raise RulekitError(f"`{name}=` has no effect without `tune=True`.")


def _as_source(loans: Any) -> Source:
    if isinstance(loans, str | os.PathLike):
        return Path(os.path.expanduser(loans))  # noqa: PTH111  # Path's raises for an unknown user
    return pd.DataFrame(named_columns(as_pandas(loans))).reset_index(drop=True)


def _parse_limit(value: Any) -> Any:
    return None if value == _NO_LIMIT else value


def _relative_path(path: Path, folder: Path) -> str:
    """Return the path from `folder` to `path`, or the absolute path if it is on another drive."""
    path, folder = path.resolve(), folder.resolve()
    if path.anchor != folder.anchor:
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()


def _amended(path: Path, entries: Mapping[str, Any], overruled: tuple[str, ...]) -> bytes | None:
    """Give the file that a build was run from, changed only where it was overruled.

    Its comments and layout are kept. The result is None if the file repeats the run as it is.
    """
    original = path.read_bytes().decode("utf-8-sig")
    document = tomlkit.parse(original)
    spelling = {key.replace("-", "_"): key for key in document}
    before = tomllib.loads(original)
    after = tomllib.loads(tomlkit.dumps(entries))  # in the same types as `before`
    if "test" in overruled:
        overruled += ("holdout",)
    for name in overruled:
        key = spelling.get(name, name)
        if name not in after:
            document.pop(key, None)
        elif after[name] != before.get(key):
            _update(document, key, after[name])
    text = tomlkit.dumps(document)
    return None if text == original else _encoded(text)


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = text.split("\n")[text.count("\n", 0, error.start)]
        raise RulekitError(
            f"{SETTINGS_NAME} cannot hold {line!a}, since that name is not in UTF-8. Rename it."
        ) from error


def _update(table: Any, key: str, value: Any) -> None:
    """Set a value. A table or list that only grows is changed in place, to keep its comments."""
    old = table.get(key)
    if isinstance(old, dict) and isinstance(value, dict) and old.keys() <= value.keys():
        for name, item in value.items():
            _update(old, name, item)
    elif isinstance(old, list) and isinstance(value, list) and old == value[: len(old)]:
        for item in value[len(old) :]:
            old.append(item)
    elif old != value:
        table[key] = value
