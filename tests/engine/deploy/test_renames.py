"""An instance with `renamed_from` keeps all that it had, with one restart."""

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._session.session import Session
from tests.engine.operations.identity.driving import key_of, run, site
from tests.equipment.emulators.google.fixtures import cloud, identity_settings  # noqa: F401
from tests.support.relay import relay
from tests.support.reports import actions, results
from tests.support.sandbox import switched


class Killed(BaseException):
    pass


def test_a_renamed_brain_keeps_its_data_port_url_and_keys(host, brains, tailscale, monkeypatch):
    common = {"tailscale_socket": str(tailscale.path), "rehearse": False}
    url = host.converge(instances=brains("old", "other", robot_id="r"), **common).row("old").url
    (host.root / "secrets/old.env").write_text("OPERATOR_KEY=typed-by-hand-0123456789\n")
    host.converge(instances=brains("old", "other", robot_id="r"), only=["old"], **common)
    host.write_rows("old", 5)
    ids, port = host.ids(), host.port("old")

    def renamed(**more):
        instances = [*brains("other", robot_id="r"), *brains("new", robot_id="r", **{"renamed_from": "old", **more})]
        return {"instances": instances, **common}

    with pytest.raises(Refused, match="this host has no brain olt; did you mean old"):
        host.converge(**renamed(renamed_from="olt"))
    with pytest.raises(Refused, match="other is also another instance's name"):
        host.converge(**renamed(renamed_from="other"))
    plan = host.converge(check=True, **renamed())
    assert (list(plan.changes), actions(plan)) == (["rename old to new"], {"new": "recreate"})
    assert "OPERATOR_KEY" not in "".join(plan.row("new").causes) and host.ids() == ids

    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Session, "save", die)
        host.converge(**renamed())
    assert results(host.converge(**renamed(env=switched(crash_at_start=True)))) == {"new": "undone"}
    assert host.ids() == {"new": ids["old"], "other": ids["other"]} and host.rows("new") == 5

    assert host.converge(**renamed()).row("new").url == url
    assert (host.rows("new"), host.port("new"), host.env("new")["BRAIN_NAME"]) == (5, port, "brain-new")
    assert host.env("new")["OPERATOR_KEY"] == "typed-by-hand-0123456789" and host.ids()["other"] == ids["other"]
    assert {path.name for path in (host.shared / "brain").iterdir()} == {"new", "other"}
    assert not host.converge(**renamed()).changed
    assert not host.converge(instances=brains("other", "new", robot_id="r"), **common).changed


def test_a_renamed_brain_keeps_its_account_and_credential(host, cloud, brains):  # noqa: F811
    (brain,) = brains("a", identity=identity_settings(cloud))
    with relay(host.shared, cloud.rest_url):
        site(host, cloud, brain)
    key, renamed = key_of(host), {**brain, "name": "b", "renamed_from": "a"}
    with pytest.raises(Refused, match="account: would change with the name; set it to brain-a"):
        host.converge(instances=[renamed])
    renamed["identity"] = {**brain["identity"], "account": "brain-a"}
    # As in a playbook, where the identity role runs between two calls of the engine.
    assert host.converge(instances=[renamed], request={"provision_first": True, "stores": {"google"}}).changed
    with relay(host.shared, cloud.rest_url):
        site(host, cloud, renamed)
    assert host.ids().keys() == {"b"} and cloud.active_keys("brain-a") == [key]
    assert host.env("b")["GOOGLE_APPLICATION_CREDENTIALS"] == str(host.root / "secrets/keys/b" / f"{key}.json")
    assert not (host.root / "secrets/keys/a").exists() and not run(host, cloud, renamed).changed


def test_a_container_with_the_old_name_does_not_block_the_host_once_the_rename_is_done(host, brains):
    host.converge(instances=brains("old"))
    leftover = host.container("old")
    leftover.stop()
    leftover.rename(f"{host.prefix}aside")
    renamed = brains("new", robot_id="old", renamed_from="old")
    assert not host.converge(instances=renamed).failed
    leftover.rename(f"{host.prefix}old")
    assert results(host.converge(instances=[*renamed, *brains("other")])) == {"other": "done"}
