"""The roles' argument specs."""

from __future__ import annotations

from dataclasses import MISSING
from fnmatch import filter as matching
from typing import Any

from ansible_collections.binabik.brain.plugins.doc_fragments._module import markup
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import settings_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host
from ansible_collections.binabik.brain.plugins.module_utils._settings.variables import known_variables


def _entry(summary: str, variables: str, *description: str) -> dict[str, Any]:
    """`variables` are names or glob patterns, with spaces between them."""
    known, options = known_variables(), {}
    for pattern in variables.split():
        if not (names := matching(known, pattern)):
            raise LookupError(f"no setting defines {pattern}")
        for name in names:
            doc = markup(known[name].doc) + (" Required." if known[name].default is MISSING else "")
            # Raw, since Ansible prints a value of the wrong type, and these may be secrets. The modules validate.
            options[name] = {"description": doc, "type": "raw"}
    prose = {"description": list(description)} if description else {}
    return {"short_description": summary, "version_added": "0.1.0", **prose, "options": options}


def specs() -> dict[str, dict[str, Any]]:
    roles = {
        "brains": {
            "main": _entry(
                "Run the brains and the memory container of a prepared host",
                " ".join(each.variable for each in settings_of(Host)),
            )
        },
        "host": {
            "main": _entry(
                "Take a bare Debian or Ubuntu machine to a brain host that is ready",
                "host_* brain_user brain_root brain_shared brain_src brain_env_file brain_prefix "
                "brain_tailscale_socket brain_bin_dir",
                "Installs Python, its libraries and Docker from the distribution, starts the engine, creates the "
                "account and its directories, and makes the account Tailscale's operator where there is none.",
                "An engine that is already installed is never replaced or restarted.",
                "The role uses C(become) by itself, and only if a missing part needs root.",
            )
        },
        "identity": {
            "main": _entry(
                "Give each brain its own identity in a secret store",
                "brain_operator_token brain_infisical_auth brain_identity_* brain_store_*",
                "Provisions each C(identity) in C(brain_instances), writes its credential and secrets file on the "
                "host, and writes the declared provider keys to the secret store.",
                "It restarts nothing; the C(brains) role does that. Without an operator token it does nothing.",
            ),
            "retire": _entry("Retire the credentials and accounts that the deployed brains no longer use", ""),
        },
        "image": {
            "main": _entry(
                "Build the brain and memory images from their sources",
                "brain_sources brain_rebuild image_*",
                "Clones what is missing, reports how each clone stands, and builds each image whose sources changed.",
                "It restarts nothing; the C(brains) role and the C(update) playbook do that.",
            )
        },
        "rekey": {
            "main": _entry(
                "Rotate the secrets of a brain host, and update its robots",
                "brain_rotate_secrets brain_rotate_emergency brain_rotate_older_than brain_rotate_robots_done",
                "Replaces the secrets, recreates the containers that have them, and updates the robots in the group "
                "C(brain_robots). It lists every robot that is still to do.",
                "Each of those robots needs C(robot_env_file), and may have C(robot_id) and C(robot_relaunch).",
            )
        },
        "brain_v42": {"main": _entry("Install or upgrade brain-v42", "brain_v42_*")},
        "agentibrain": {
            "main": _entry("Install or upgrade the agentibrain kernel", "agentibrain_*"),
            "client": _entry(
                "Give a machine the URL and token of the feed", "agentibrain_server agentibrain_client_directory"
            ),
        },
    }
    return {role: {"argument_specs": entries} for role, entries in roles.items()}
