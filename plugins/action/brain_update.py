"""brain_update shares its action plugin with brain_image."""

from .brain_image import ActionModule  # noqa: F401
