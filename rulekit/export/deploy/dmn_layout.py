"""The diagram of a DMN file. Modelling tools show only what has a place in it."""

from collections.abc import Sequence

from rulekit.export.deploy.markup import Element, element

_WIDTH, _HEIGHT = 180, 60
_MARGIN, _COLUMN_STEP, _ROW_STEP = 100, 200, 160


def layout(nodes: Sequence[Element]) -> Element:
    """Place the inputs and decisions, each of which comes after those that it needs.

    The inputs are the bottom row, and each decision is a row above the highest that it needs.
    """
    ranks: dict[str, int] = {}
    for node in nodes:
        needed_ranks = [ranks[needed] for needed in _requirements(node).values()]
        ranks[node.attrib["id"]] = max(needed_ranks, default=-1) + 1

    corners: dict[str, tuple[int, int]] = {}
    for row, rank in enumerate(sorted(set(ranks.values()), reverse=True)):
        in_row = [node_id for node_id in ranks if ranks[node_id] == rank]
        for column, node_id in enumerate(in_row):
            corners[node_id] = (_MARGIN + _COLUMN_STEP * column, _MARGIN + _ROW_STEP * row)

    parts = [_shape(node_id, *corner) for node_id, corner in corners.items()]
    for node in nodes:
        for requirement_id, needed in _requirements(node).items():
            parts.append(_edge(requirement_id, corners[needed], corners[node.attrib["id"]]))
    return element("dmndi:DMNDI", element("dmndi:DMNDiagram", *parts, id="diagram"))


def _requirements(node: Element) -> dict[str, str]:
    """Give the id of each node that this one needs, by the id of the requirement."""
    requirements = node.findall("informationRequirement")
    return {each.attrib["id"]: each[0].attrib["href"].removeprefix("#") for each in requirements}


def _shape(node_id: str, left: int, top: int) -> Element:
    bounds = element("dc:Bounds", x=str(left), y=str(top), width=str(_WIDTH), height=str(_HEIGHT))
    return element("dmndi:DMNShape", bounds, id=f"shape_{node_id}", dmnElementRef=node_id)


def _edge(requirement_id: str, lower: tuple[int, int], upper: tuple[int, int]) -> Element:
    """Draw an arrow from the top of one shape to the bottom of another, given their corners."""
    points = [(lower[0], lower[1]), (upper[0], upper[1] + _HEIGHT)]
    ends = [element("di:waypoint", x=str(x + _WIDTH // 2), y=str(y)) for x, y in points]
    return element(
        "dmndi:DMNEdge", *ends, id=f"edge_{requirement_id}", dmnElementRef=requirement_id
    )
