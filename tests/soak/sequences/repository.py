"""Backups to a restic repository in a sequence. Each is read back with restic alone."""

import json
import os
import shutil
import subprocess

from tests.soak.sequences.host import Finding
from tests.soak.sequences.operations import draw_fault

_PASSWORD = "the-soak-repository-password"
# A backup's only containers are its helpers.
_EVENTS = {"create": 1, "start": 1, "die": 1, "destroy": 1}


def repository_settings(host):
    return {
        "backup_repository": str(host.scratch / "repository"),
        "backup_password": _PASSWORD,
        "backup_env": {"RESTIC_CACHE_DIR": str(host.scratch / "cache")},
        "backup_schedule": "",
        "backup_keep": {},
    }


class RepositoryOperations:
    def __init__(self, brains):
        self.brains, self.host = brains, brains.host

    def weights(self):
        return {self.back_up: 6}

    def back_up(self):
        """After a killed backup the next one has to succeed. Later restores name it by its time."""
        if fault := draw_fault(self.brains.dice, events=_EVENTS):
            self.brains.changing_nothing("backup", fault=fault)
        expected = self.brains.rows_to_back_up()
        if self.brains.changing_nothing("backup").rc:
            raise Finding("the backup to the repository failed")
        snapshots = json.loads(self._restic("snapshots", "--json"))
        taken = max(each["time"] for each in snapshots)
        # The reader sees only the host's directory.
        target = self.host.sandbox.directory / "from-repository"
        for each in snapshots:
            if each["time"] == taken and "part=host" not in each["tags"]:
                self._restic("restore", each["id"], "--target", target)
        places = self.host.read(target)
        shutil.rmtree(target)
        self.brains.keep_backup(taken, places, expected)
        self.host.counts["repository backups"] += 1

    def _restic(self, *words):
        command = ["restic", "--repo", self.host.scratch / "repository", "--no-cache", "--no-lock", *words]
        environment = {**os.environ, "RESTIC_PASSWORD": _PASSWORD, "TZ": "UTC"}
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout
