import json

from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from tests.equipment.emulators.infisical.readers import read_with_infisicalsdk
from tests.support.playbooks import run_playbook

KEY = "canary-provider-key"


def test_both_modules_predict_converge_and_show_no_secret(server, tmp_path):
    place = {"url": server.url, "project": "fleet"}
    identities = {"key_dir": str(tmp_path / "keys"), "identities": [{"name": "acme", "robot_id": "rap-1"}]}
    secrets = {"token": "{{ token }}", "secrets": [{"key": "GROQ_API_KEY", "robot": "rap-1", "value": "{{ key }}"}]}
    tasks = [
        {
            f"binabik.brain.{module}": {**place, **options},
            "check_mode": check,
            "register": "result",
            "failed_when": wrong,
        }
        for module, options in (("infisical_identity", identities), ("infisical_secret", secrets))
        for check, wrong in ((True, "not result.changed"), (False, "not result.changed"), (False, "result.changed"))
    ]
    playbook = tmp_path / "modules.yml"
    playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    operator = server.operator.auth
    login = {
        "INFISICAL_UNIVERSAL_AUTH_CLIENT_ID": operator.client_id,
        "INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET": operator.secrets[0].value,
    }
    run = run_playbook(tmp_path, playbook, {"token": server.token, "key": KEY}, "-vvv", "--diff", environ=login)
    assert run.rc == 0, run.output
    entries = EnvFile.parse((tmp_path / "keys/acme.env").read_text()).values
    assert read_with_infisicalsdk(entries, ["robot__rap-1__GROQ_API_KEY"]) == {"robot__rap-1__GROQ_API_KEY": KEY}
    for secret in (KEY, entries["INFISICAL_CLIENT_SECRET"], operator.secrets[0].value, *server.tokens):
        assert secret not in run.output
