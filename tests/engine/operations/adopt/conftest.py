import pytest

from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.takeover import adopt
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host


@pytest.fixture
def adopt_host(host):
    """What the playbook does on the host, for an inventory with these settings."""
    return lambda check=False, **settings: adopt(parse_host(host.settings(**settings)), Request(check=check))
