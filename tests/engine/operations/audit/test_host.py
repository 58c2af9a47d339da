from ansible_collections.binabik.brain.plugins.module_utils._operations.audit.host import audit_host
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host


def test_open_files_stray_provider_keys_and_undeclared_identities_are_found(host, robot):
    plain = {"name": "plain", "robot": robot, "robot_id": "rap-1", "memory": "none"}
    by_hand = {"BINABIK_SECRETS_BACKEND": "infisical", "STANDIN_STORE": "ok"}
    assert not host.converge(instances=[plain], instance_secrets={"plain": by_hand}, settle_time=0).failed
    key_file, stray, secrets_file = (
        host.directory / "key.json",
        host.root / "secrets/old.bak",
        host.root / "secrets/acme.env",
    )
    secrets_file.write_text(f"GOOGLE_APPLICATION_CREDENTIALS={key_file}\nGROQ_API_KEY=canary\n")
    for path, mode in ((key_file, 0o640), (stray, 0o604), (secrets_file, 0o600)):
        path.touch()
        path.chmod(mode)
    identity = {"store": "infisical", "url": f"http://127.0.0.1:{host.spare_port()}", "project": "fleet"}
    acme = {**plain, "name": "acme", "robot_id": "rap-2", "identity": identity}

    def findings(**more):
        found = audit_host(parse_host(host.settings(instances=[plain, acme], **more)), Request()).findings
        assert "canary" not in repr(found)
        return sorted((finding.subject, finding.check) for finding in found)

    everything = [("", "file mode"), ("acme", "file mode"), ("acme", "provider key"), ("plain", "unchecked")]
    assert findings() == everything
    assert findings(only=["acme"]) == everything[:3]
