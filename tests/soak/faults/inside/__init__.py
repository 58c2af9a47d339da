"""The agent that runs as root inside a lab host. It injects the faults and keeps its own account of what happened."""

from pathlib import Path

HOSTNAME = "soak"
# Two small file systems of the lab host's own.
DISK, ENGINE_DISK = Path("/srv/soak"), Path("/var/lib/docker")
SHARED = DISK / "shared"
PORTS = {"main": 8101, "second": 8102, "solo": 8103, "memory": 9103}
