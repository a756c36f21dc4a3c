"""The PMML and DMN writers build their XML with these helpers."""

from xml.etree import ElementTree

from rulekit._utils.values import printable
from rulekit.errors import RulekitError

Element = ElementTree.Element


def element(tag: str, /, *content: Element | str, **attributes: str) -> Element:
    """Build an element. Elements in `content` become its children, and strings become its text."""
    node = Element(tag, attributes)
    node.extend(part for part in content if isinstance(part, Element))
    node.text = "".join(part for part in content if isinstance(part, str)) or None
    for text in (node.text or "", *attributes.values()):
        if printable(text) != text:
            raise RulekitError(f"XML cannot hold a control character in {text!r}. Remove it.")
    return node


def document(root: Element) -> bytes:
    """Write the tree as an indented UTF-8 file."""
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return xml + b"\n"
