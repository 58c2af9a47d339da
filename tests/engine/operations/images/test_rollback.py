"""Going back to an earlier image, and what is kept for that."""

import json
import sys

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError, Refused
from tests.support.forge import HOST, KIT, VOICE, write


def test_a_rolled_back_brain_stays_until_there_is_something_newer(site):
    site.declare("a", "b")
    site.settings["sources"] = site.forge.sources(names=(VOICE, KIT, HOST))
    site.site()
    site.forge.commit(KIT, {"kit.py": "kit 2"})
    (first,) = site.runs("a")
    site.update()
    (second,) = site.runs("a")
    site.host.write_rows("a", 5)

    predicted = site.rollback("a", check=True).actions()
    assert site.rollback("a").actions() == predicted and site.host.rows("a") == 5
    assert not site.rollback("a").changed and not site.update().changed
    site.settings["env"] = {"LEVEL": "debug"}
    assert site.site(only=["a"]).row("a").causes == ["LEVEL added"]
    assert site.runs("a", "b") == [first, second] and site.id_of(site.image) == second

    # With the last brain, the tag leaves the image too.
    site.rollback("b")
    assert not site.update().changed and "rolled back from" in site.build().warnings[0]
    assert site.id_of(site.image) == first

    site.update(only=["b"])
    assert site.runs("a", "b") == [first, second]
    site.forge.commit(KIT, {"kit.py": "kit 3"})
    site.update()
    assert site.runs("a", "b") == [site.id_of(site.image)] * 2 and site.id_of(site.image) not in (first, second)


@pytest.mark.every_core
def test_an_image_that_refuses_the_newer_store_is_offered_its_snapshot(site):
    site.declare("a")
    first = site.tag()
    site.site()
    site.host.write_rows("a", 3)
    second = site.tag(schema=3)
    site.update()
    site.host.write_rows("a", 4)

    refused = site.rollback("a")
    assert "brain_rollback_snapshot=true" in refused.errors[-1] and "has stored since 20" in refused.errors[-1]
    assert site.runs("a") == [second] and site.host.rows("a") == 7

    run = site.playbook("rollback", "-e", "brain_only=a", "-e", "brain_rollback_snapshot=true")
    assert run.rc == 0, run.output
    assert site.runs("a") == [first] and site.host.rows("a") == 3
    (newer,) = (site.host.shared / "brain").glob("a.newer-*")
    assert str(newer) in run.output and site.host.stored_rows(newer) == 7


@pytest.mark.long
def test_a_snapshot_that_does_not_start_is_undone_to_the_newer_store(site):
    site.declare("a")
    site.tag()
    site.site()
    second = site.tag()
    site.update()
    site.host.write_rows("a", 4)
    (snapshot,) = (site.host.shared / "brain").glob("a.snapshot-*")
    site.host.as_root("cp", "/bin/sh", str(snapshot / "brain.db"))
    assert site.rollback("a", snapshot=True).row("a").result == "undone"
    assert site.runs("a") == [second] and site.host.rows("a") == 4 and snapshot.is_dir()


@pytest.mark.long
def test_a_bounded_number_of_images_and_snapshots_is_kept_and_none_in_use_goes(site):
    site.declare("a")
    site.settings["keep"] = 2
    mark, images = {"test": site.host.prefix}, []

    def deploy():
        images.append(site.tag(labels=mark))
        assert not site.update().failed
        return sorted((site.host.shared / "brain").glob("a.snapshot-*"), key=lambda path: path.stat().st_ctime)

    deploy()
    (oldest,) = deploy()
    reader = site.host.start(site.host.images.base, "sleep", "300", volumes=[f"{oldest}:/old:ro"])
    deploy()
    assert oldest in deploy()
    reader.remove(force=True)
    snapshots = deploy()
    assert len(snapshots) == 2 and oldest not in snapshots

    assert [bool(site.id_of(image)) for image in images] == [False, False, True, True, True]
    site.api.prune_images({"dangling": True, "label": f"test={site.host.prefix}"})
    with pytest.raises(Refused, match=f"none of its kept images match.*{images[2][7:19]}"):
        site.rollback("a", to=images[0])
    site.rollback("a", to=images[2][7:15])
    assert site.runs("a") == [images[2]]


@pytest.mark.long
def test_a_rollback_offers_only_images_that_exist(site):
    site.declare("a")
    first = site.tag()
    write(site.host.shared, {"brain/a/left-by-the-old-tool": ""})
    site.site()
    assert "nothing to roll back" in site.rollback().notes[0]
    with pytest.raises(BrainError, match="name the brains"):
        site.rollback(to="0")
    with pytest.raises(Refused, match="a: has run no other image"):
        site.rollback("a")
    second = site.tag()
    site.update()
    site.tag()
    site.update()
    site.api.remove_image(second, force=True)
    with pytest.raises(Refused, match="was removed from this host") as refusal:
        site.rollback("a")
    offered = str(refusal.value).partition("with one of")[2]
    assert f"{site.image} ({first[7:19]})" in offered and second[7:19] not in offered


def test_one_rollback_takes_back_the_latest_rollout_and_nothing_older(site):
    site.declare("a", "b", "missed", memory="admin")
    site.tag()
    site.tag_memory()
    site.site()
    good = site.tag()
    site.update()
    before = site.runs("a", "b", "missed", "memory")

    # The latest rollout was undone by itself, so the good one before it stays.
    site.tag(crash_at_start=True)
    assert site.update().failed and not site.rollback().changed

    site.tag()
    site.tag_memory()
    site.update(only=["a", "memory"])
    site.update(only=["b"])
    untouched = site.host.ids()["missed"]
    predicted = site.rollback(check=True).actions()
    assert f"recreate a: back to {site.image} ({good[7:19]})" in "\n".join(predicted)
    assert [line for line in site.rollback().actions() if line.startswith("recreate")] == predicted
    assert site.runs("a", "b", "missed", "memory") == before and site.host.ids()["missed"] == untouched
    assert site.id_of(site.image) == good and not site.rollback().changed


@pytest.mark.every_core
@pytest.mark.long
def test_a_host_that_the_rollout_missed_is_not_rolled_back(site, new_host, robot):
    with new_host() as other_host:
        other = type(site)(other_host, robot)
        for each in (site, other):
            each.declare("a")
            each.tag()
            each.site()
            each.tag()
            each.update()
        before = site.runs("a") + other.runs("a")
        site.tag()
        site.update()
        variables = {**other_host.variables(**other.settings), "ansible_connection": "local"}
        hosts = {"other": {**variables, "ansible_python_interpreter": sys.executable}}
        (inventory := other_host.directory / "other.json").write_text(json.dumps({"brain_hosts": {"hosts": hosts}}))
        run = site.playbook("rollback", "-i", str(inventory))
        assert run.rc == 0 and "changed no brain here" in run.output, run.output
        assert site.runs("a") + other.runs("a") == before
        other_host.clear()
        site.api.remove_image(other.image)


def test_a_missing_prerequisite_ends_an_update_before_any_tag_or_pin_moves(site):
    site.declare("a")
    first = site.tag()
    site.host.converge(**site.settings)
    site.tag()
    # Waiting for a batch is the one prerequisite that root can lack.
    with pytest.raises(BrainError, match="run site first"):
        site.update(request={"wait_for_batch": True})
    assert site.runs("a") == [first]
