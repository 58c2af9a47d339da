"""Building on a real engine, and what `site` makes of it."""

import shutil
import subprocess

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from ansible_collections.binabik.brain.plugins.module_utils._docker.images import commits_of
from tests.support.commands import output_of
from tests.support.forge import HOST, KIT, MEMORY, VOICE, fingerprint, git, write
from tests.support.parts import missing


@pytest.mark.parametrize("builder", ["legacy", "buildkit"])
def test_building_the_same_sources_twice_restarts_nothing(site, builder, has_buildkit, monkeypatch):
    if builder == "legacy":
        monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    elif not has_buildkit:
        missing("buildx, or a docker command with BuildKit built in")
    site.forge.commit(HOST, {".dockerignore": "README.md"})
    site.declare("a", memory="admin")
    site.settings["sources"] = site.forge.sources()
    output = []
    site.build(request={"progress": lambda _, line: output.append(line)})
    assert any(line.startswith("Step 1/" if builder == "legacy" else "#1 ") for line in output)
    assert sum("LABEL" in line for line in output) == (2 if builder == "legacy" else 0)
    site.site()
    shipped = output_of(site.host.container("a"), "ls", "-A", "/src").split()
    assert set(shipped) == {".dockerignore", "Dockerfile", "entrypoint.sh", VOICE, KIT}
    assert (site.host.src / HOST / ".dockerignore").read_text() == "README.md"
    containers, first = site.host.ids(), site.build()
    assert not first.changed

    # With no tag and no record of it, the engine really builds again.
    for reference in (site.image, site.memory_image):
        for name in site.api.inspect_image(reference)["RepoTags"]:
            site.api.remove_image(name, force=True)
    assert f"build {site.memory_image}" in site.build().changes
    assert not site.update().actions()
    assert site.host.ids() == containers


def test_a_commit_to_the_kit_changes_the_brains_image_and_not_memorys(site):
    site.declare("a", "b", memory="admin")
    site.settings["sources"] = site.forge.sources()
    site.site()
    before, memory_image = site.host.ids(), site.id_of(site.memory_image)
    newest = site.forge.commit(KIT, {"kit.py": "kit 2"})
    site.forge.commit(MEMORY, {"README.md": "not copied"})
    assert not site.site().changed

    report = site.update(only=["a", "memory"])
    assert {row.name: row.happened for row in report.rows} == {"memory": "unchanged", "a": "recreated", "b": "stale"}
    assert output_of(site.host.container("a"), "cat", f"/src/{KIT}/kit.py") == "kit 2"
    assert commits_of(site.host.container("a").labels)[KIT] == newest
    assert [site.id_of(site.image), site.id_of(site.memory_image)] == [*site.runs("a"), memory_image]
    assert not site.update(only=["memory"]).changed

    assert not site.site().changed
    assert site.host.ids() == {**before, "a": site.host.ids()["a"]}

    site.forge.commit(MEMORY, {"server.py": "2"})
    assert site.update(only=["memory"]).row("memory").happened == "recreated"


def test_check_mode_predicts_the_recreates_of_a_pending_build_and_builds_nothing(site):
    site.declare("a", "held", held={"hold": True})
    site.settings["sources"] = site.forge.sources(names=(VOICE, KIT, HOST))
    assert site.site(check=True).row("a").action == "create" and not site.host.src.exists()
    site.site()
    site.forge.git(KIT, "switch", "--create", "next")
    site.forge.commit(KIT, {"kit.py": "kit 2"})
    site.settings["sources"]["repositories"][KIT]["ref"] = "next"

    def host_as_it_is():
        files = {**fingerprint(site.host.src), **fingerprint(site.host.shared / "state")}
        return files, site.host.ids(), site.id_of(site.image), site.kept()

    before = host_as_it_is()
    predicted_by_update = site.update(check=True)
    predicted = site.playbook("site", "--check", "--diff")
    assert host_as_it_is() == before
    assert predicted.rc == 0 and f"build {site.image}: its sources changed" in predicted.output, predicted.output
    recreates = [f"recreate a: image {site.image} changed"]
    for lines in (predicted.output.splitlines(), predicted_by_update.actions(), site.site().actions()):
        assert [line for line in lines if line.startswith("recreate ")] == recreates


def test_an_older_host_is_built_and_updated_with_no_sources(site):
    site.declare("a")
    site.host.src.mkdir()
    for name, path in ((VOICE, site.host.src / VOICE), (KIT, site.host.src / KIT), (HOST, site.host.root)):
        git(site.host.directory, "clone", str(site.forge.directory / name), str(path))
    write(site.host.src / KIT, {".env": "KEY=canary"})
    brainctl = {"from_inventory": False}
    site.tag()
    site.site()
    site.forge.commit(HOST, {"entrypoint.sh": "2"})
    report = site.update(request=brainctl)
    assert report.row("a").happened == "recreated" and f"as secrets: {KIT}/.env." in "".join(report.notes)
    shipped = output_of(site.host.container("a"), "find", "/src", "-type", "f", "-printf", "%P ")
    assert set(shipped.split()) == {"Dockerfile", "entrypoint.sh", "README.md", f"{VOICE}/app.py", f"{KIT}/kit.py"}
    assert (site.host.root / "entrypoint.sh").read_text() == "2"

    # Declaring the sources of a running host is no reason to end a mission.
    write(site.host.src / KIT, {"kit.py": "mine"})
    site.settings["sources"] = site.forge.sources(names=(VOICE, KIT, HOST))
    assert [site.site(check).row("a").action for check in (True, False)] == ["stale", "stale"]

    shutil.rmtree(site.host.src / VOICE)
    report = site.build(request=brainctl, settings={"sources": None})
    assert list(report.changes) == [f"clone {VOICE}"]


def test_a_failed_build_shows_its_log_and_leaves_the_tag(site):
    before = site.tag()
    site.forge.commit(HOST, {"Dockerfile": site.forge.dockerfile() + "COPY no-such-file /\n"})
    with pytest.raises(BrainError, match=r"(?s)failed, and no brain was changed.*no-such-file"):
        site.build(targets=["brain"], settings={"sources": site.forge.sources()})
    assert site.id_of(site.image) == before
    assert {path.name for path in site.host.src.iterdir()} == {VOICE, KIT, HOST}


def test_an_edit_that_the_dockerfile_does_not_copy_restarts_nothing(site):
    dockerfile = f"FROM {site.host.images.brain}\nCOPY gen_mcp_config.py /src/\nCOPY prompts/default.yaml /src/\n"
    site.forge.commit(HOST, {"Dockerfile": dockerfile, "gen_mcp_config.py": "1", "prompts/default.yaml": "1"})
    site.declare("a")
    site.settings["sources"] = site.forge.sources(names=(VOICE, KIT, HOST))
    site.site()
    site.forge.commit(HOST, {"prompts/acme.yaml": "1", "robots/acme.yaml": "1"})
    assert site.update().row("a").happened == "unchanged" and not site.update().changed


def test_buildkit_shares_its_layers_with_a_build_by_hand(site, has_buildkit):
    if not has_buildkit:
        missing("buildx, or a docker command with BuildKit built in")
    dockerfile = f"FROM {site.host.images.brain}\nRUN echo {site.host.prefix} $$ $(date +%N) > /built\n"
    site.forge.commit(HOST, {"Dockerfile": dockerfile})
    by_hand = ["docker", "build", "--quiet", "--tag", site.memory_image, site.forge.directory / HOST]
    subprocess.run(by_hand, check=True, capture_output=True)
    site.build(targets=["brain"], settings={"sources": site.forge.sources(names=(VOICE, KIT, HOST))})
    ours, theirs = (site.api.inspect_image(image)["RootFS"] for image in (site.image, site.memory_image))
    assert ours == theirs
