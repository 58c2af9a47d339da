"""Stand-ins for the programs and daemons that tests cannot have."""
