from ..action.companion import declared  # noqa: F401
