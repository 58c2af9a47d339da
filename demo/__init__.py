"""A brain host on this machine, made of stand-ins."""
