"""The seeded campaigns of `make soak`."""
