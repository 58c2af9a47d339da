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
    keeper = HostStorage(parsed, Request(command="rotate" if rotate else "site"))
    job, holdings = Job([], {"google": {"token": cloud.token}}, **options), keeper.read(["a"])
    job = rotation_job(job, parsed, holdings)[0] if rotate else site_job(job, parsed, holdings)
    return provision(job, keeper, lambda location, authority: google_store(cloud))


def site(host, cloud, instance, **settings):
    assert not run(host, cloud, instance, settings=settings).failures
    return host.converge(instances=[instance], request={"stores": {"google"}}, **settings)


def key_of(host):
    return Path(host.env("a")["GOOGLE_APPLICATION_CREDENTIALS"]).stem
