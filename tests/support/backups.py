"""Back up and restore a sandbox, in this process."""

from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import HELPER_LABEL
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.backup import back_up
from ansible_collections.binabik.brain.plugins.module_utils._operations.backup.restore import restore
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host


def brain(name, robot, **more):
    return {"name": name, "robot": robot, "robot_id": "rap-1", "memory": "none", **more}


def take(host, check=False, settings=None, **options):
    return back_up(parse_host(host.settings(**settings or {})), Request(check=check, command="backup"), **options)


def bring_back(host, archive, check=False, settings=None, **options):
    request = Request(check=check, command="restore")
    return restore(parse_host(host.settings(**settings or {})), request, str(archive), **options)


def results(done):
    return {name: result for name, (result, _) in done.parts.items()}


def starts(host):
    """When each container but the helpers last started."""
    found = {name: host.client.api.inspect_container(id_) for name, id_ in host.ids().items()}
    return {
        name: each["State"]["StartedAt"] for name, each in found.items() if HELPER_LABEL not in each["Config"]["Labels"]
    }
