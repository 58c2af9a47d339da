"""Every target, by name."""

from ..target import Target
from . import (
    adoption,
    archives,
    commands,
    companions,
    files,
    grants,
    missions,
    repository,
    serve,
    settings,
    status,
    stored,
    text,
)

TARGETS = {
    each.name: each
    for module in (
        files,
        settings,
        stored,
        archives,
        repository,
        missions,
        status,
        adoption,
        grants,
        commands,
        companions,
        serve,
        text,
    )
    for each in vars(module).values()
    if isinstance(each, Target)
}
