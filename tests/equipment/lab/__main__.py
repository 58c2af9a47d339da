"""What molecule's shared playbooks call. `create` reads each host's `lab` variable, by host name, as JSON."""

import argparse
import json
import sys

import docker

from tests.equipment.lab.hosts import Host, Lab

parser = argparse.ArgumentParser(prog="python -m tests.equipment.lab", description=__doc__)
parser.add_argument("action", choices=["create", "reboot", "destroy"])
parser.add_argument("scenario")
parser.add_argument("hosts", nargs="*", help="the hosts to reboot")
arguments = parser.parse_args()

lab = Lab(docker.from_env(timeout=600), arguments.scenario)
if arguments.action == "create":
    lab.create([Host(name, **settings) for name, settings in json.load(sys.stdin).items()])
elif arguments.action == "destroy":
    lab.destroy()
else:
    for name in arguments.hosts:
        lab.reboot(name)
