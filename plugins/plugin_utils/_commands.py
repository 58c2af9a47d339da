from ..action.brain_host import install_commands

__all__ = ["install_commands"]
