"""Fuzz every parser of the collection: `make fuzz`."""
