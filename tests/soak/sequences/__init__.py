"""Seeded sequences of commands, faults and hand edits on one host, with a model that follows every row."""
