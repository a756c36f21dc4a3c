"""`monitor` sets a live portfolio beside what its book expected. It works from counts alone."""
