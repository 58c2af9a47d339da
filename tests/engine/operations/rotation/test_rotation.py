import json
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.clock import now
from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation import rotation as rekey
from ansible_collections.binabik.brain.plugins.module_utils._operations.rotation import survey, visits
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._session.prerequisites import layout_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import robot_tokens
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.documents import dump
from ansible_collections.binabik.brain.plugins.module_utils._state.holds import Hold, hold_file
from tests.support.web import call

SHARED = """\
# Typed by hand
RVC_EVENT_SECRET=first-event-secret
MEMORY_ROBOT_TOKENS=rap-2:token-of-rap-2,rap-3:token-of-rap-3
"""


class Lab:
    """`main` has the shared operator key and admin memory; `acme` has its own key and scoped memory."""

    def __init__(self, host, robot):
        self.host = host
        self.main = {"name": "main", "robot": robot, "robot_id": "rap-1"}
        self.acme = {"name": "acme", "robot": robot, "robot_id": "rap-2", "memory": "scoped"}
        (host.root / "secrets").mkdir(parents=True)
        (host.root / "brain.env").write_text(SHARED)
        (host.root / "secrets/acme.env").write_text("OPERATOR_KEY=the-first-key-of-acme\n")
        assert not host.converge(instances=[self.main, self.acme], settle_time=0).failed

    def settings(self, hold=False, **more):
        instances = [{**self.main, "hold": hold}, self.acme]
        return parse_host(self.host.settings(**{"instances": instances, "settle_time": 0, **more}))

    def rotate(self, *kinds, check=False, emergency=False, by_hand=(), close=True, **more):
        settings = self.settings(**more)
        rotation = rekey.rotate(settings, Request(check=check, emergency=emergency), kinds, by_hand)
        if close and not check:
            visits.finish(settings, Request(), {}, close=not rotation.failed)
        return rotation

    def value(self, key, file="brain.env"):
        return EnvFile.parse((self.host.root / file).read_text()).values[key]

    @contextmanager
    def acme_crashing(self):
        path = self.host.root / "secrets/acme.env"
        text = path.read_text()
        path.write_text(f"{text}STANDIN_CRASH_AT_START=1\n")
        try:
            yield
        finally:
            path.write_text(text)

    def files(self):
        paths = [*self.host.root.rglob("*"), *(self.host.shared / "state").rglob("*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def recreated_since(self, ids):
        return {name for name, now in self.host.ids().items() if now != ids[name]}


@pytest.fixture(scope="module")
def shared_lab(new_host, robot):
    with new_host() as host:
        yield Lab(host, robot)


@pytest.fixture
def lab(shared_lab):
    """Each test starts with nothing stale and no robot to do."""
    shared_lab.host.converge(
        instances=[shared_lab.main, shared_lab.acme], only=["main", "acme", "memory"], settle_time=0
    )
    shared_lab.rotate("robots", by_hand=["rap-1", "rap-2", "rap-3"])
    return shared_lab


def to_do(rotation):
    return {robot.id: robot.waiting for robot in rotation.robots}


def test_one_brains_operator_key_changes_as_predicted_and_nothing_else_does(lab):
    ids, files, old = lab.host.ids(), lab.files(), lab.value("OPERATOR_KEY", "secrets/acme.env")
    predicted = lab.rotate("operator_key", only=["acme"], check=True)
    assert (lab.host.ids(), lab.files()) == (ids, files)
    rotation = lab.rotate("operator_key", only=["acme"])
    assert rotation.actions() == predicted.actions()
    assert lab.recreated_since(ids) == {"acme"} and rotation.robots == predicted.robots == []
    new = lab.value("OPERATOR_KEY", "secrets/acme.env")
    statuses = [call(lab.host.port("acme"), "/api/rows", None, {"X-Operator-Key": key}).status for key in (old, new)]
    assert statuses == [401, 200]
    kept = [content.decode() for path, content in lab.files().items() if path.is_relative_to(lab.host.shared)]
    for text in (*kept, repr(rotation), "\n".join(rotation.lines())):
        assert old not in text and new not in text


def test_a_held_brain_keeps_running_and_its_robot_waits_for_it(lab):
    ids = lab.host.ids()
    edited = [{**lab.main, "hold": True}, {**lab.acme, "env": {"NOT_DEPLOYED_YET": "1"}}, {**lab.main, "name": "new"}]
    rotation = lab.rotate("event_secret", instances=edited, env={"NOT_DEPLOYED_YET": "1"}, image="not-built-yet")
    assert lab.recreated_since(ids) == {"acme"} and "NOT_DEPLOYED_YET" not in lab.host.env("acme")
    assert rotation.row("main").causes[-1] == "(held)"
    assert (lab.host.root / "brain.env").read_text().startswith("# Typed by hand\n")
    assert "old RVC_EVENT_SECRET is still in the container of main" in rotation.warnings[-1]
    assert to_do(rotation) == {"rap-1": "waiting for main to get the new value", "rap-2": ""}
    assert to_do(lab.rotate("usage_secret")) == dict.fromkeys(["rap-1", "rap-2"], "left from an earlier rotation")
    lab.host.converge(instances=[lab.main, lab.acme], only=["main"], settle_time=0)
    assert "is held" in to_do(lab.rotate("robots", hold=True))["rap-1"]
    assert to_do(lab.rotate("robots", hold=True, only=["main"], by_hand=["rap-2"])) == {"rap-1": ""}


def test_a_robots_memory_token_changes_alone(lab):
    ids, old = lab.host.ids(), robot_tokens(lab.value("MEMORY_ROBOT_TOKENS"))
    rotation = lab.rotate("robot_memory_tokens", only=["acme"])
    new = robot_tokens(lab.value("MEMORY_ROBOT_TOKENS"))
    assert lab.recreated_since(ids) == {"acme", "memory"} and to_do(rotation) == {"rap-2": ""}
    tokens = old["rap-2"], new["rap-2"], old["rap-3"]
    statuses = [
        call(lab.host.memory_port, "/lessons", None, {"Authorization": f"Bearer {one}"}).status for one in tokens
    ]
    assert statuses == [401, 200, 200] and lab.host.env("acme")["MEMORY_AUTH_TOKEN"] == new["rap-2"]


def test_the_memory_token_waits_for_a_held_brain_except_in_an_emergency(lab):
    ids, files = lab.host.ids(), lab.files()
    with pytest.raises(Refused, match="would cut off main"):
        lab.rotate("memory_token", hold=True)
    assert (lab.host.ids(), lab.files()) == (ids, files)
    rotation = lab.rotate("memory_token", hold=True, emergency=True)
    assert not rotation.failed and to_do(rotation) == {"rap-1": ""}
    assert lab.recreated_since(ids) == {"main", "memory"}
    assert lab.host.env("main")["MEMORY_AUTH_TOKEN"] == lab.value("MEMORY_TOKEN")


def test_an_emergency_fails_while_any_container_has_the_old_value(lab):
    old = lab.value("RVC_EVENT_SECRET")
    with lab.acme_crashing():
        rotation = lab.rotate("event_secret", emergency=True, instances=[lab.acme])
    assert "old RVC_EVENT_SECRET is still in the container of main" in rotation.errors[-1]
    assert lab.value("RVC_EVENT_SECRET") != old
    assert "acme" not in lab.host.ids() or lab.host.env("acme")["RVC_EVENT_SECRET"] != old


def test_a_failed_deploy_is_undone_and_the_rerun_keeps_the_new_value(lab):
    with lab.acme_crashing():
        ids, failed = lab.host.ids(), lab.rotate("event_secret", only=["acme"])
    assert failed.failed and lab.host.ids() == ids and all(to_do(failed).values())
    new = lab.value("RVC_EVENT_SECRET")
    assert to_do(lab.rotate("event_secret")) == {"rap-1": "", "rap-2": ""}
    assert lab.value("RVC_EVENT_SECRET") == lab.host.env("main")["RVC_EVENT_SECRET"] == new


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", ["write_files", "_change_containers", "_change_serve"])
def test_a_killed_rotation_is_finished_with_one_new_value(lab, monkeypatch, step):
    def die(*_, **__):
        raise Killed

    old = lab.value("OPERATOR_KEY")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(f"ansible_collections.binabik.brain.plugins.module_utils._deploy.apply.{step}", die)
        lab.rotate("operator_key", only=["main"])
    ids, between = lab.host.ids(), lab.value("OPERATOR_KEY")
    lab.rotate("operator_key", only=["main"])
    assert lab.host.env("main")["OPERATOR_KEY"] == lab.value("OPERATOR_KEY") != old
    assert between in (old, lab.value("OPERATOR_KEY"))
    assert lab.recreated_since(ids) == (set() if step == "_change_serve" else {"main"})


def test_the_inventorys_secret_is_left_to_it_and_its_robots_are_followed_up(lab):
    ids, old = lab.host.ids(), lab.value("RVC_EVENT_SECRET")
    rotation = lab.rotate("event_secret", secret_env={"RVC_EVENT_SECRET": old})
    assert "edit brain_secret_env.RVC_EVENT_SECRET" in rotation.to_edit[0]
    assert (lab.value("RVC_EVENT_SECRET"), lab.host.ids(), rotation.robots) == (old, ids, [])
    # What the next run of site would write.
    path = lab.host.root / "brain.env"
    path.write_text(path.read_text().replace(old, "from-the-vault"))
    assert to_do(lab.rotate("robots")).keys() == {"rap-1", "rap-2"}


def test_a_receipt_counts_only_for_the_values_that_it_was_given_for(lab):
    def receipts():
        robot_secrets = visits.hand_over(lab.settings(), Request(), ["rap-3"])["rap-3"]
        return {"rap-3": [secret["receipt"] for secret in robot_secrets["secrets"]["MEMORY_TOKEN"]]}

    lab.rotate("robot_memory_tokens")
    stale = receipts()
    path = lab.host.root / "brain.env"
    path.write_text(path.read_text().replace(robot_tokens(lab.value("MEMORY_ROBOT_TOKENS"))["rap-3"], "newer-still"))
    assert visits.finish(lab.settings(), Request(), stale, close=True) == []
    assert visits.finish(lab.settings(), Request(), receipts(), close=True) == ["rap-3"]


def test_a_manifest_that_spells_the_secret_out_is_refused(lab):
    server = {"name": "arm", "url": "http://${ROBOT_HOST}:9220/sse", "event_secret": lab.value("RVC_EVENT_SECRET")}
    manifest = lab.host.root / "robots/arm.yaml"
    manifest.write_text(json.dumps({"servers": [server]}))
    with pytest.raises(Refused, match=r"write \$\{RVC_EVENT_SECRET\}") as refusal:
        lab.rotate("event_secret", instances=[lab.main, {**lab.acme, "manifest": "arm"}])
    assert server["event_secret"] not in str(refusal.value)


def test_a_busy_brain_is_deferred_and_the_next_site_gives_it_the_new_secret(lab):
    host, ids = lab.host, lab.host.ids()
    mission = host.start_mission("main")
    rotation = lab.rotate("event_secret", wait_idle=0)
    assert lab.recreated_since(ids) == {"acme"} and not rotation.failed
    assert to_do(rotation) == {"rap-1": "waiting for main to get the new value", "rap-2": ""}
    assert "its brain main is busy" in visits.hand_over(lab.settings(), Request(), ["rap-1"])["rap-1"]["waiting"]
    host.finish_mission("main")
    assert not host.converge(instances=[lab.main, lab.acme], settle_time=0).failed
    assert host.env("main")["RVC_EVENT_SECRET"] == lab.value("RVC_EVENT_SECRET")
    assert host.missions("main")[mission] == "completed"


def test_a_hold_counts_although_the_run_interrupts_and_an_emergency_says_what_it_ended(lab):
    host, ids = lab.host, lab.host.ids()
    path = hold_file(layout_of(lab.settings()), "main")
    path.parent.mkdir(exist_ok=True)
    path.write_text(dump(Hold("ana", now(), "2999-01-01T00:00:00Z", "a demo")))
    mission = host.start_mission("main")
    try:
        lab.rotate("operator_key", interrupt=True)
        assert lab.recreated_since(ids) == {"acme"}
        assert not lab.rotate("operator_key", only=["main"], emergency=True).failed
    finally:
        path.unlink()
    assert host.missions("main")[mission] == "halted"
    assert '"mission ended"' in (host.shared / "state" / host.prefix / "journal.jsonl").read_text()


def test_only_secrets_of_an_age_are_rotated(lab, monkeypatch):
    lab.rotate("operator_key", only=["acme"])
    assert not rekey.rotate(lab.settings(), Request(check=True), ["operator_key"], older_than=1).changed
    monkeypatch.setattr(survey, "time", SimpleNamespace(time=lambda: time.time() + 2 * 86400))
    assert rekey.rotate(lab.settings(), Request(check=True), ["operator_key"], older_than=1).row("acme").changed
