"""Brain hosts for molecule: containers with an engine of their own, reached over SSH."""
