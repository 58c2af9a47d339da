"""Stand-ins for the images of brain-v42 and agentibrain. README.md says what in them is real."""
