"""How a run treats a host's settings. The defaults are those of `site`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from .._base.clock import unique_stamp
from .._settings.host import Host


def _no_progress(subject: str, message: str) -> None:
    """Ansible shows nothing of a module until it ends."""


@dataclass(frozen=True)
class Request:
    check: bool = False
    # For the lock and the journal.
    who: str = ""
    command: str = "site"
    # The inventory's git commit, for the journal.
    commit: str = ""
    # Shared by every host and task of one command, so that a rollback can tell which changes belong together.
    run: str = field(default_factory=unique_stamp)
    # A brain that is new here may be running on another host, which the playbook has to ask first.
    ask_other_hosts: bool = False
    from_brainctl: bool = False
    # More hosts follow this one, so even a lone brain bakes a new image.
    more_hosts: bool = False
    # Change nothing if a running container would get a new image: site does that in batches.
    wait_for_batch: bool = False
    # Called under the lock before the first change. It may raise Refused.
    before_changes: Callable[[], None] = lambda: None
    # False leaves all that the inventory owns (keys, manifests, stored host settings) as it is.
    from_inventory: bool = True
    # The user's own brain_only, where an operation narrows the host's `only` to the brains that it has to recreate.
    user_only: tuple[str, ...] | None = None
    # These are recreated if they are stale, unless they are held. `memory` counts as a name.
    refresh: frozenset[str] = frozenset()
    # These are recreated even if nothing differs, for the reason given.
    restart: Mapping[str, str] = field(default_factory=dict)
    # Ignore `hold`, and never bring an old container back: it holds a revoked secret.
    emergency: bool = False
    # True runs memory and False removes it, whether or not a brain uses it.
    memory: bool | None = None
    # By instance: an image id to run in place of what its reference points at.
    images: Mapping[str, str] = field(default_factory=dict)
    # By instance: a directory whose copy replaces its data directory, which is kept as <directory>.newer-<stamp>.
    seeds: Mapping[str, str] = field(default_factory=dict)
    # For check mode: references that a build will change, and instances whose credential will.
    pending_images: frozenset[str] = frozenset()
    # Those of `pending_images` whose change the inventory did not ask for.
    unasked_images: frozenset[str] = frozenset()
    pending_identities: frozenset[str] = frozenset()
    # The kinds of secret store for which the operator gave a token, and whether the identity role has yet to use it.
    stores: frozenset[str] = frozenset()
    provision_first: bool = False
    # Values to set over any others, by instance name or "" for brain.env: {key: value, or None to remove}.
    edits: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict, repr=False)
    # Called, from any thread, with an instance name (or "") and what is happening to it.
    progress: Callable[[str, str], None] = _no_progress

    def named(self, host: Host) -> tuple[str, ...]:
        """The brains that the user named."""
        return host.only if self.user_only is None else self.user_only

    def phrase(self, playbook: str, brainctl: str) -> str:
        """The wording that suits whoever started the run, for a message that names a variable or a flag."""
        return brainctl if self.from_brainctl else playbook
