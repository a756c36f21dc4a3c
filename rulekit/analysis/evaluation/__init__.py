"""A book is counted on loans with known outcomes, and judged on those counts."""
