"""An inventory without the companions' groups pays nothing for them."""

import json

from tests.support.playbooks import run_playbook

PLAYBOOKS = ("site", "status", "backup", "restore", "rotate")


def test_no_task_runs_and_nothing_is_warned_about(tmp_path):
    imports = [{"import_playbook": f"binabik.brain.companions.{name}"} for name in PLAYBOOKS]
    (playbook := tmp_path / "all.yml").write_text(json.dumps(imports))
    run = run_playbook(tmp_path, playbook, {})
    assert (run.rc, run.output.count("no hosts matched")) == (0, len(PLAYBOOKS))
    assert "TASK" not in run.output and "[WARNING]" not in run.output
