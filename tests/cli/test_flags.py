"""A setting is declared once, and its flag, its key in a file and its help follow from that."""

import re
from dataclasses import fields

import pytest
import typer

from rulekit.cli import app
from rulekit.errors import RulekitError
from rulekit.io.tables import ReadOptions
from rulekit.settings import JOB_SETTINGS, LEARN_SETTINGS, READ_SETTINGS, SETTINGS
from rulekit.workflow.job import Job

NOT_SETTINGS = {
    "build": {"config", "force"},
    "rank": {"config", "force", "out", "binning", "n_bins", "bins"},
    "tune": {"config", "force", "out"},
    "mine": {"config", "force", "out", "side", "min_hits"},
    "backtest": {"config", "force", "out", "book"},
}


def parameters_of(command):
    return typer.main.get_command(app).commands[command].params


def example_arguments(parameter):
    flag = parameter.opts[0]
    if parameter.is_flag:
        return [flag]
    if parameter.name in ("config", "side"):
        return [flag, {"config": "empty.toml", "side": "safe"}[parameter.name]]
    return [flag, "x=1" if parameter.multiple else "1"]


@pytest.mark.parametrize("command", NOT_SETTINGS)
def test_every_flag_fills_a_known_setting_of_its_own(command, run, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.toml").touch()
    received = []

    def record_and_stop(_command, keywords, *_others):
        received.append({name: value for name, value in keywords.items() if value is not None})
        raise RulekitError("stopped")

    def settings_from(*arguments):
        assert run(command, *arguments).err == "Error: stopped\n"
        return received.pop()

    monkeypatch.setattr(Job, "of", record_and_stop)
    always_set = settings_from()
    assert set(always_set) <= {"out", *SETTINGS}
    assert "data" in settings_from(*["a.csv"] * (2 if command == "backtest" else 1))
    for parameter in parameters_of(command):
        if parameter.param_type_name == "option":
            given = settings_from(*example_arguments(parameter))
            filled = {name for name in given if given[name] != always_set.get(name)}
            assert filled == {parameter.name} - NOT_SETTINGS[command]
            assert filled <= {"out", *SETTINGS}


def test_no_setting_is_declared_twice():
    assert len(SETTINGS) == len(LEARN_SETTINGS) + len(JOB_SETTINGS) + len(READ_SETTINGS)


def test_every_read_option_has_a_flag():
    assert set(READ_SETTINGS) == {field.name for field in fields(ReadOptions)}
    assert set(READ_SETTINGS) <= {parameter.name for parameter in parameters_of("build")}


def test_help_gives_the_usual_options_first_and_the_rest_in_groups(run):
    text = run("build", "--help").out
    sections = dict(re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text))
    flags = {heading: re.findall(r"(?m)^  (--[\w-]+)", body) for heading, body in sections.items()}
    assert flags["Options"][:3] == ["--target", "--bad", "--out"] and len(flags["Options"]) == 12
    assert max(map(len, flags.values())) == 12
    assert sum(map(len, flags.values())) == len(parameters_of("build")) - 1
    assert "[default: 20]" in re.sub(r"\s+", " ", sections["Options"]) and "=`" not in text
