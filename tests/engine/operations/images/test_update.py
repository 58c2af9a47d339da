"""An update that fails leaves no trap behind."""

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import Refused
from tests.support.forge import HOST, KIT, MEMORY, VOICE, write
from tests.support.killing import converge_until


@pytest.fixture
def built(site):
    site.settings["sources"] = site.forge.sources(names=(VOICE, KIT, HOST))
    return site


def test_no_brain_gets_the_image_of_a_failed_update(built):
    site = built
    site.declare("a", "b")
    site.site()
    good, before = site.id_of(site.image), site.host.ids()
    site.forge.release(crash_at_start=1)
    report = site.update()
    assert report.failed and [row.result for row in report.rows] == ["undone", "not begun"]
    assert site.host.ids() == before

    assert "an update failed with" in site.build().warnings[0]
    site.host.container("b").stop()
    site.declare("a", "b", "new")
    assert [row.happened for row in site.site().rows] == ["unchanged", "started", "created"]
    assert site.runs("a", "b", "new") == [good] * 3 and site.id_of(site.image) == good


@pytest.mark.long
def test_the_brains_that_a_half_done_update_reached_keep_its_image(built):
    site = built
    site.declare("a", "b")
    site.site()
    old = site.id_of(site.image)
    script = "test $BRAIN_NAME != brain-b -o -e /app/data/fixed && exec python3 -S -m standins.brain"
    site.forge.commit(HOST, {"Dockerfile": f'{site.forge.dockerfile()}ENTRYPOINT ["sh", "-c", "{script}"]\n'})
    assert [row.result for row in site.update().rows] == ["done", "undone"]
    (new,) = site.runs("a")
    assert site.site(only=["a"], env={"LEVEL": "debug"}).row("a").happened == "recreated"
    assert site.runs("a", "b") == [new, old] and site.id_of(site.image) == old

    (site.host.shared / "brain/b/fixed").touch()
    report = site.update(settings={"env": {"LEVEL": "debug"}})
    assert [row.happened for row in report.rows] == ["unchanged", "recreated"]
    assert f"build {site.image}" not in report.changes
    assert site.runs("a", "b") == [new, new] == [site.id_of(site.image)] * 2


def test_a_tag_that_was_moved_beforehand_goes_back_when_its_image_fails(site):
    site.declare("a")
    good = site.tag()
    site.site()
    bad = site.tag(crash_at_start=True)
    assert site.update().failed
    assert site.id_of(site.image) == good and site.kept() - {good} == {bad}


def test_a_fault_in_the_settings_comes_before_any_clone(built):
    built.declare("a", a={"profiles_file": "missing.yaml"})
    with pytest.raises(Refused, match="profiles_file"):
        built.update()
    assert not built.host.src.exists()


@pytest.mark.long
def test_a_busy_brain_gets_its_update_or_rollback_from_the_next_run(built):
    site = built
    site.declare("a", "busy")
    site.settings["wait_idle"] = 0
    site.site()
    (old,) = site.runs("a")
    site.host.start_mission("busy")
    site.forge.commit(KIT, {"kit.py": "kit 2"})
    assert site.update(only=["busy"]).failed and site.id_of(site.image) == old
    assert list(site.rollback().changes) == ["cancel the deferred update of busy"]
    assert site.site().row("busy").happened == "unchanged"

    report = site.update()
    assert not report.failed and [row.result for row in report.rows] == ["done", "deferred"]
    (new,) = site.runs("a")
    assert site.id_of(site.image) == new != old
    site.host.finish_mission("busy")
    assert [row.happened for row in site.site().rows] == ["unchanged", "recreated"]
    assert site.runs("busy") == [new] and not site.site().changed

    site.host.start_mission("busy")
    assert not site.rollback().failed and site.runs("a", "busy") == [old, new]
    site.host.finish_mission("busy")
    site.site()
    assert site.runs("a", "busy") == [old, old] and not site.site().changed and not site.update().rows[1].changed


@pytest.mark.long
def test_an_update_of_one_brain_takes_memory_only_if_it_is_down_or_has_a_new_image(site):
    site.declare("a", "b", memory="admin")
    site.settings["sources"] = site.forge.sources()
    site.site()

    def update():
        return {row.name: row.happened for row in site.update(only=["a"], with_memory=True).rows if row.changed}

    site.host.container("memory").update(mem_limit="1g", memswap_limit="2g")
    assert update() == {}
    site.forge.commit(MEMORY, {"server.py": "2"})
    assert update() == {"memory": "recreated"}
    site.host.container("memory").stop()
    assert update() == {"memory": "started"}


def test_only_a_valid_update_recovers_an_interrupted_deploy(built):
    site = built
    site.declare("a")
    site.site()
    site.settings["env"] = {"LEVEL": "debug"}
    converge_until(site.host.settings(**site.settings), "start")
    before = site.host.ids()
    site.forge.commit(KIT, {"kit.py": "theirs"})
    write(site.host.src / KIT, {"kit.py": "mine"})
    assert not any(change.startswith("recover") for change in site.build().changes)
    with pytest.raises(Refused, match="would be overwritten"):
        site.update()
    assert site.host.ids() == before and "a.next" in before
    assert site.update(pull=False).changes["recover a"] == ["an interrupted deploy was finished"]
