"""Tree induction on coded arrays: no tables, names or conditions."""
