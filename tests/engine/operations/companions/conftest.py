import shutil

import pytest

from tests.equipment.companions.images import build
from tests.support.parts import missing


@pytest.fixture(scope="session")
def tags(docker_client):
    if not shutil.which("micromamba"):
        missing("micromamba, to install PostgreSQL, pgvector and Redis")
    return build(docker_client)
