"""A seeded campaign of faults against real runs on a lab host."""
