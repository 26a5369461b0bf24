"""One file a case. Its docstring is its title, `run(bench)` measures it, and `SLOW = True` makes it opt-in."""
