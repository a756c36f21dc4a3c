"""XML for decision engines."""

from xml.etree import ElementTree

from rulekit._utils.values import printable
from rulekit.errors import RulekitError

Element = ElementTree.Element


def element(tag: str, /, *content: Element | str, **attributes: str) -> Element:
    made = Element(tag, attributes)
    made.extend(each for each in content if isinstance(each, Element))
    made.text = "".join(each for each in content if isinstance(each, str)) or None
    for text in (made.text or "", *attributes.values()):
        if printable(text) != text:
            raise RulekitError(f"XML cannot hold a control character in {text!r}. Remove it.")
    return made


def document(root: Element) -> bytes:
    ElementTree.indent(root)
    written: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return written + b"\n"
