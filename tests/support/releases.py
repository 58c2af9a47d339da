"""Run another version of the collection: a commit from this repository's history, or another checkout."""

import subprocess
from pathlib import Path

from tests.support.parts import missing

# The first release. It wrote format 1.
FIRST_RELEASE = "81165f7"
ROOT = Path(__file__).resolve().parents[2]
COLLECTION = "ansible_collections/binabik/brain"


def export_commit(commit, directory):
    """Lay the commit out under `directory` as an installed collection, and return the collection's own directory."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True, check=False)
    if archive.returncode:
        missing(f"commit {commit} in git's history; a shallow clone gets it with `git fetch --unshallow`")
    (tree := directory / COLLECTION).mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
    return tree


def link_checkout(checkout, directory):
    (tree := directory / COLLECTION).parent.mkdir(parents=True)
    tree.symlink_to(Path(checkout).resolve())
    return tree


def environment_for(tree):
    """The variables that make Ansible and Python load the collection at `tree`, and not this checkout's."""
    return dict.fromkeys(("ANSIBLE_COLLECTIONS_PATH", "PYTHONPATH"), str(tree.parents[2]))


def known_variables(tree, variables):
    """Leave out those that the manual of the collection at `tree` does not have, so that older versions run."""
    manual = "".join(path.read_text() for path in tree.glob("docs/*.md"))
    return {name: value for name, value in variables.items() if name in manual}
