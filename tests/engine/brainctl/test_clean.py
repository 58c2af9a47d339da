"""`clean` lists what is not in use, and deletes only what is selected."""

from contextlib import suppress

from docker.errors import NotFound

from tests.support.brainctl import brainctl


def test_clean_lists_what_is_unused_and_deletes_only_what_is_selected(host, robot):
    a, b = ({"name": name, "robot": robot, "robot_id": name, "memory": "none"} for name in "ab")
    first, second = host.variant(), host.variant()
    host.converge(instances=[a, b], image=first)
    host.write_rows("a", 3, size=10**6)
    settings = {"instances": [a, {"name": "b", "state": "absent"}], "image": second, "bake_time": 0}
    host.converge(**settings)
    host.client.api.remove_image(first)
    data, archive = host.shared / "brain", host.shared / "backups" / "h-20200101T000000Z.tar"
    old, mounted, recent = (
        data / f"a.{end}-abcd"
        for end in ("failed-20200101T000000Z", "newer-20200101T000000Z", "before-deploy-29990101T000000Z")
    )
    for directory in (old, mounted, recent, data / "a.failed-notes", archive.parent):
        directory.mkdir()
    archive.write_text("an archive")
    host.start(host.images.base, "true", volumes=[f"{mounted}:/data"])
    volume = host.client.volumes.create(f"{host.prefix}keeper")
    (snapshot,) = data.glob("a.snapshot-*")

    try:
        listed = {item["name"]: item for item in brainctl(host, "clean", "--json").ok().json["listed"]}
        (image,) = (name for name, item in listed.items() if "kept for a rollback" in item["what"])
        assert {name: item["kind"] for name, item in listed.items() if item["kind"] != "image"} == {
            **dict.fromkeys((old.name, recent.name), "set-aside"),
            snapshot.name: "snapshot",
            "b": "removed-brain",
            archive.name: "archive",
            volume.name: "volume",
        }
        assert 3e6 < listed[snapshot.name]["bytes"] < 4e6 and listed[old.name]["days_old"] > 365

        refused = brainctl(host, "clean", "b", "a")
        assert refused.rc == 2 and "a: is in use or does not exist" in refused.err
        assert "delete b: removed-brain" in brainctl(host, "clean", "b", "--dry-run").ok().out
        assert (data / "b").exists()
        run = host.playbook("clean", "-ebrain_clean_all=set-aside", "-ebrain_clean_older_than=30", **settings)
        assert run.rc == 0 and f"delete {old.name}" in run.output
        brainctl(host, "clean", "b", image, volume.name, "--all", "archive", "--all", "snapshot").ok()
        assert not host.client.volumes.list(filters={"name": volume.name})
    finally:
        with suppress(NotFound):
            volume.remove()
    assert {path.name for path in data.iterdir()} == {"a", mounted.name, recent.name, "a.failed-notes"}
    assert not archive.exists() and not host.client.api.images(name=f"binabik-kept:{host.prefix}.{image}")
    assert host.rows("a") == 3 and not host.converge(**settings).changed
