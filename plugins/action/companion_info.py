from .companion import ActionModule  # noqa: F401
