"""Run a command in a container. The SDK's `exec_run` can lose a quick command's output on a busy machine."""

from ansible_collections.binabik.brain.plugins.module_utils._docker.engine import Engine
from ansible_collections.binabik.brain.plugins.module_utils._docker.execute import execute
from ansible_collections.binabik.brain.plugins.module_utils._redact import Redactor


def output_of(container, *command):
    return execute(Engine(Redactor()), container.id, f"run {command[0]}", *command)
