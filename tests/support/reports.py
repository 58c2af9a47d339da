"""Read the engine's reports, and a host's files, in tests."""


def actions(report):
    """What happened to each container, leaving out those that were unchanged."""
    assert not report.failed, report.errors
    return {row.name: row.action for row in report.rows if row.action != "unchanged"}


def results(report):
    return {row.name: row.result for row in report.rows if row.result}


def everything_in(report):
    return "\n".join([*report.lines(), *report.warnings, *report.errors, repr(report.as_dict())])


def files_of(host):
    """Each path's time and size, less the stores, which their containers write."""
    written_by_containers = (host.shared / "brain", host.shared / "memory", host.shared / "pricing")
    return {
        path: (path.stat().st_mtime_ns, path.stat().st_size)
        for top in (host.root, host.shared)
        for path in top.rglob("*")
        if not any(path.is_relative_to(directory) for directory in written_by_containers)
    }
