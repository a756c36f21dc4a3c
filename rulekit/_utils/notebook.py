"""A notebook asks a result itself for its display, so this one import has to point up."""


class ShownInNotebook:
    """A base for each result that `rulekit.export` can show."""

    def _repr_html_(self) -> str:
        from rulekit.export import notebook_html

        return notebook_html(self)
