"""What goes into a build."""

import os
import shutil

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._base.errors import BrainError
from tests.support.forge import HOST, KIT, VOICE, git, write
from tests.support.parts import missing

USUAL = {"Dockerfile", "README.md", "entrypoint.sh", f"{VOICE}/app.py", f"{KIT}/kit.py"}


def test_the_usual_contexts(shop):
    assert shop.context().files.keys() == USUAL
    assert shop.context("memory").files.keys() == {"Dockerfile", "server.py", "README.md"}


def test_what_is_checked_out_ships_and_is_labelled(shop):
    shop.forge.commit(KIT, {".gitignore": "build/", "gone.py": "1"})
    clean = shop.context()
    write(shop.kit, {"new ü\n.py": "1", "gone.py": None, "build/big": "1"})
    dirty = shop.context()
    assert dirty.files.keys() == USUAL | {f"{KIT}/.gitignore", f"{KIT}/new ü\n.py"}
    assert dirty.commits == {**clean.commits, KIT: clean.commits[KIT] + "-dirty"}


def test_the_digest_follows_content_and_nothing_else(shop):
    first = shop.context().digest
    shop.forge.git(KIT, "commit", "--allow-empty", "--message=empty")
    os.utime(shop.kit / "kit.py", (0, 0))
    (shop.kit / "kit.py").chmod(0o600)
    assert shop.context(pull=True).digest == first
    (shop.kit / "kit.py").chmod(0o700)
    executable = shop.context().digest
    git(shop.kit, "update-index", "--assume-unchanged", "kit.py")
    write(shop.kit, {"kit.py": "hidden from git status"})
    assert len({first, executable, shop.context().digest}) == 3


def test_a_check_knows_the_digest_after_a_pull(shop):
    shop.forge.commit(KIT, {"gone.py": "1"})
    before = shop.context().digest
    (shop.forge.directory / KIT / "link").symlink_to("./kit.py")
    shop.forge.git(KIT, "add", "link")
    shop.forge.commit(KIT, {"kit.py": "2", "gone.py": None, "new/file.py": "1", ".env": "KEY=1"})
    assert before != shop.context(pull=True, request={"check": True}).digest == shop.context(pull=True).digest


def test_secrets_stay_out_and_code_of_like_names_goes_in(shop):
    code = ["secrets/google.py", ".env.example", "ca.pem", "hotkeys.json"]
    shop.forge.commit(KIT, dict.fromkeys([*code, "deploy/r1.env"], "1"))
    shop.prepare()
    loose = [".env", ".env.production", "brain.env.bak", "tls.key", "id_ed25519", "sa-key.json"]
    write(shop.kit, {**dict.fromkeys(loose, "1"), "account.json": '{"private_key": "-----BEGIN PRIVATE KEY-----"}'})
    context = shop.context()
    assert context.files.keys() == USUAL | {f"{KIT}/{name}" for name in code}
    assert set(context.left_out) == {f"{KIT}/{name}" for name in [*loose, "account.json", "deploy/r1.env"]}


def test_a_recipe_can_allow_a_file_but_never_the_hosts_own_secrets(shop):
    git(shop.directory, "clone", str(shop.forge.directory / HOST), str(shop.root))
    write(shop.root, {"brain.env": "1", "secrets/acme.txt": "1", "web.env": "1"})
    recipe = {"dockerfile": f"{HOST}/Dockerfile", "context": HOST, "folders": [VOICE, KIT], "allow": [f"{HOST}/*"]}
    assert shop.context(sources={"brain": recipe}).files.keys() == USUAL | {"web.env"}


def test_staging_keeps_links_as_links_and_ignores_the_umask(shop, tmp_path):
    shop.prepare()
    write(tmp_path, {"outside": "secret"})
    (shop.kit / "link").symlink_to(tmp_path / "outside")
    context, umask = shop.context(), os.umask(0o077)
    try:
        context.stage(staged := tmp_path / "staged")
    finally:
        os.umask(umask)
    assert (staged / KIT / "link").is_symlink() and not list(staged.rglob(".git"))
    assert [(staged / name).stat().st_mode & 0o777 for name in (KIT, "Dockerfile")] == [0o755, 0o644]


@pytest.fixture
def local_submodules(monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


def test_a_submodule_is_cloned_pulled_and_shipped(shop, local_submodules):
    forge = shop.forge
    forge.create("library", {"lib.py": "1"})
    forge.git(KIT, "submodule", "add", str(forge.directory / "library"))
    forge.git(KIT, "commit", "--message=add")
    first = shop.context()
    assert first.files.keys() == USUAL | {f"{KIT}/.gitmodules", f"{KIT}/library/lib.py"}
    forge.commit("library", {"lib.py": "2"})
    forge.git(KIT, "submodule", "update", "--remote")
    forge.git(KIT, "commit", "--all", "--message=bump")
    assert shop.context(pull=True, request={"check": True}).digest != first.digest
    (forge.directory / "library").rename(forge.directory / "away")
    with pytest.raises(BrainError, match="cannot update the clone"):
        shop.context(pull=True)
    (forge.directory / "away").rename(forge.directory / "library")
    assert shop.context(pull=True).files[f"{KIT}/library/lib.py"].source.read_text() == "2"


def test_a_missing_dockerfile_is_named(shop):
    shop.forge.commit(HOST, {"Dockerfile": None})
    with pytest.raises(BrainError, match=f"{HOST}/Dockerfile is missing"):
        shop.context()


def test_all_of_the_host_repository_is_staged_but_its_secrets(shop):
    shop.forge.commit(HOST, {"gen_mcp_config.py": "1", "prompts/default.yaml": "1", ".dockerignore": "docs"})
    git(shop.directory, "clone", str(shop.forge.directory / HOST), str(shop.root))
    secrets = ("brain.env", "brain.env~", ".brain.env.swp", "secrets/acme.json", "lab1-20270102T030000Z.tar")
    write(shop.root, {**dict.fromkeys(secrets, "1"), f"{KIT}/kit.py": "a stray copy"})
    write(shop.root, {"robots/acme.yaml": "a customer's", "prompts/acme.yaml": "a customer's"})
    context = shop.context()
    assert context.files.keys() == USUAL | {"gen_mcp_config.py", "prompts/default.yaml", ".dockerignore"}
    assert context.files[f"{KIT}/kit.py"].source == shop.kit / "kit.py"


def add_library(forge, repository=KIT, name="library", path="library"):
    forge.git(repository, "submodule", "add", "--force", str(forge.directory / name), path)
    forge.git(repository, "commit", "--message=add")


def bump_library(forge):
    forge.git(KIT, "submodule", "update", "--remote")
    forge.git(KIT, "commit", "--all", "--message=bump")


def removed(forge):
    forge.git(KIT, "rm", "library")
    forge.git(KIT, "commit", "--message=remove")


def vendored(forge):
    forge.git(KIT, "rm", "library")
    forge.commit(KIT, {"library/lib.py": "vendored"})


def renamed(forge):
    forge.git(KIT, "mv", "library", "third-party")
    forge.git(KIT, "commit", "--message=rename")


def forked(forge):
    git(forge.directory, "clone", "library", "fork")
    forge.commit("fork", {"lib.py": "forked"})
    forge.git(KIT, "submodule", "set-url", "library", str(forge.directory / "fork"))
    bump_library(forge)


def inner_removed(forge):
    forge.git("library", "rm", "inner")
    forge.git("library", "commit", "--message=remove")
    bump_library(forge)


def contents(files):
    return {name: file.source.read_text() for name, file in files.items() if name.startswith(f"{KIT}/")}


@pytest.mark.parametrize(
    ("change", "pulled_by_hand"),
    [
        *((each, False) for each in (removed, vendored, renamed, forked, inner_removed)),
        (removed, True),
        (inner_removed, True),
    ],
)
def test_an_unedited_clone_builds_what_a_fresh_one_would(shop, local_submodules, change, pulled_by_hand):
    forge = shop.forge
    forge.create("library", {"lib.py": "1"})
    forge.create("inner", {"inner.py": "1"})
    add_library(forge, "library", "inner", "inner")
    add_library(forge)
    assert f"{KIT}/library/inner/inner.py" in shop.context().files
    change(forge)
    if pulled_by_hand:
        git(shop.kit, "pull")
    updated = shop.context(pull=True)
    built = contents(updated.files)
    shutil.rmtree(shop.kit)
    fresh = shop.context()
    assert (built, updated.commits, updated.digest) == (contents(fresh.files), fresh.commits, fresh.digest)


def test_work_in_a_submodule_is_labelled_and_never_removed(shop, local_submodules):
    shop.forge.create("library", {"lib.py": "1"})
    add_library(shop.forge)
    shop.prepare()
    write(shop.kit, {"library/lib.py": "mine"})
    assert shop.context().commits[KIT].endswith("-dirty")
    removed(shop.forge)
    with pytest.raises(BrainError, match="changes to library would be overwritten"):
        shop.context(pull=True)
    assert (shop.kit / "library/lib.py").read_text() == "mine"


def test_a_file_in_git_lfs_ships_whole_or_is_refused(shop, tmp_path, monkeypatch):
    if not shutil.which("git-lfs"):
        missing("git-lfs")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    shop.forge.git(KIT, "lfs", "install", "--local")
    shop.forge.commit(KIT, {".gitattributes": "*.bin filter=lfs -text", "model.bin": "weights"})
    url = f"file://{shop.forge.directory / KIT}"
    with monkeypatch.context() as patch, pytest.raises(BrainError, match=r"model\.bin in Git LFS; install git-lfs"):
        (tools := tmp_path / "bin").mkdir()
        (tools / "git").symlink_to(shutil.which("git"))
        patch.setenv("PATH", str(tools))
        shop.context(url=url)
    context = shop.context(url=url)
    assert context.files[f"{KIT}/model.bin"].source.read_text() == "weights"
    assert shop.context(url=url).commits == context.commits and "dirty" not in context.commits[KIT]
