"""An analyst's steps change a tree book here. Start with `shaper.py`."""
