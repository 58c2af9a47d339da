"""Run a command in a container. The SDK's `exec_run` can lose a quick command's output on a busy machine."""

from ansible_collections.binabik.brain.plugins.module_utils._base.redact import Redactor
from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._docker.helper import execute


def output_of(container, *command):
    return execute(Engine(Redactor()), container.id, f"run {command[0]}", *command)
