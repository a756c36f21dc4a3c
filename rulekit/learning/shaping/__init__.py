"""An analyst's steps change a tree book here. `shaper.py` takes a step, and `replay.py` many."""
