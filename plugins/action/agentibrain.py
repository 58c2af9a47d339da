"""agentibrain uses the companions' action plugin."""

from .companion_deploy import ActionModule  # noqa: F401
