"""Every message that the source marks for translation."""

import ast

import jinja2
from tables import ROOT


def marked_messages():
    found = []
    for path in sorted((ROOT / "rulekit").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_":
                assert isinstance(node.args[0], ast.Constant), f"{path}:{node.lineno}"
                found.append(node.args[0].value)
    for path in sorted([*(ROOT / "templates").glob("*.j2"), *(ROOT / "rulekit").rglob("*.j2")]):
        calls = jinja2.Environment().parse(path.read_text("utf-8")).find_all(jinja2.nodes.Call)
        found += [each.args[0].value for each in calls if getattr(each.node, "name", "") == "_"]
    return list(dict.fromkeys(found))
