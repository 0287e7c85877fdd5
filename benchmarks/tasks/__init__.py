"""Does an agent still do its job on a shortened history? `docs/tasks.md` is the manual.

Start at `experiment.py`, which plays each task of `generators.py` in each arm of `arms.py`.
"""
