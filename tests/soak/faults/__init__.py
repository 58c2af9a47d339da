"""Single faults at seeded steps of real runs on a lab host."""
