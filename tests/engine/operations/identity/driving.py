"""Provision and rotate the brain `a` in this process."""

from pathlib import Path

from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.host_storage import HostStorage
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.job import Job, rotation_job, site_job
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provision import provision
from ansible_collections.binabik.brain.plugins.module_utils._plan.request import Request
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from tests.equipment.emulators.google.fixtures import google_store


def run(host, cloud, instance, *, rotate=False, settings=None, **options):
    parsed = parse_host(host.settings(instances=[instance], **(settings or {})))
    storage = HostStorage(parsed, Request(command="rotate" if rotate else "site"))
    job, on_host = Job([], {"google": {"token": cloud.token}}, **options), storage.read(["a"])
    job = rotation_job(job, parsed, on_host)[0] if rotate else site_job(job, parsed, on_host)
    return provision(job, storage, lambda location, operator_auth: google_store(cloud))


def site(host, cloud, instance, **settings):
    assert not run(host, cloud, instance, settings=settings).errors
    return host.converge(instances=[instance], request={"stores": {"google"}}, **settings)


def key_of(host):
    return Path(host.env("a")["GOOGLE_APPLICATION_CREDENTIALS"]).stem
