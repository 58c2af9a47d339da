"""Two operators who share an inventory in git, and pull only now and then."""

import copy
import json
import re
import sys

from tests.soak.sequences.host import Finding
from tests.soak.sequences.model import Brain, Memory
from tests.support.forge import commit, git

OPERATORS = ("first", "second")
INVENTORY = "inventory.json"
# From the customers' network it cannot reach the robot's container, so memory is its only server.
_CUSTOMERS_BRAIN = {"customer": "acme", "robot_id": "rap-2", "manifest": "memory-only"}
_MEMORY_SERVER = {"name": "memory", "url": "${MEMORY_URL}", "header": "Authorization: Bearer ${MEMORY_AUTH_TOKEN}"}
_SETTINGS = {"manifests": {"memory-only": {"servers": [_MEMORY_SERVER]}}, "env": {"STANDIN_RETRY": "0.5"}}


def inventory_text(variables, *groups, **more_hosts):
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    hosts = {name: {**local, **own} for name, own in {"soak": variables, **more_hosts}.items()}
    return json.dumps({"brain_hosts": {}, **{group: {"hosts": hosts} for group in groups}}, indent=1)


class Team:
    def __init__(self, host, robot, settings, with_customer=False):
        self.host, self.sandbox, self.settings = host, host.sandbox, settings
        self.memory = host.add(Memory("memory", host))
        self.brains = [host.add(Brain(name, host)) for name in "abc"]
        # The newest inventory, and each checkout's revision of it.
        self.instances, self.secrets = {}, {}
        self.revision, self.checkouts = 0, {}
        # The newest revision that a successful run changed the host from.
        self.deployed = 0
        # By brain, the image tags that its inventory has named.
        self.tags = {brain: [] for brain in self.brains}
        # Backups, each with its rows by brain's name.
        self.archives = []
        kinds = ({"robot": robot}, {"robot": robot, "memory": "none"}, _CUSTOMERS_BRAIN)
        for brain, kind in zip(self.brains, kinds, strict=True):
            own = {"name": brain.name, "port": self.sandbox.spare_port(), "image": self.new_tag(brain)}
            self.instances[brain.name] = {"robot_id": "rap-1", **kind, **own}
        self.instances["c"]["state"] = "present" if with_customer else "absent"
        self._origin = host.scratch / "origin.git"
        git(host.scratch, "init", "--quiet", "--bare", "--initial-branch=main", self._origin)
        for operator in OPERATORS:
            git(host.scratch, "init", "--quiet", "--initial-branch=main", operator)
        self.publish(OPERATORS[0])
        self.pull(OPERATORS[1])

    def new_tag(self, brain, **switches):
        tag = f"{self.sandbox.prefix}brain:{sum(map(len, self.tags.values()))}"
        self.tags[brain].append(self.sandbox.variant(tag=tag, **switches))
        return tag

    def present(self):
        return [brain for brain in self.brains if self.instances[brain.name].get("state") != "absent"]

    def pull(self, operator):
        git(self.host.scratch / operator, "pull", "--quiet", self._origin, "main")
        self.checkouts[operator] = self.revision

    def publish(self, operator, **more_hosts):
        """Commit and push the inventory as it is now. `more_hosts` are other hosts' variables, by name."""
        if self.revision:
            self.pull(operator)
        self.revision += 1
        variables = self.host.variables(**self.settings_with(self.instances.values()))
        text = inventory_text({**variables, "revision": self.revision}, "brain_hosts", **more_hosts)
        commit(self.host.scratch / operator, {INVENTORY: text})
        git(self.host.scratch / operator, "push", "--quiet", self._origin, "main")
        self.checkouts[operator] = self.revision

    def settings_with(self, instances):
        """The settings of a host that has these instances."""
        present = {each["name"] for each in instances if each.get("state") != "absent"}
        secrets = {name: copy.copy(each) for name, each in self.secrets.items() if name in present}
        return {**_SETTINGS, **self.settings, "instances": list(instances), "instance_secrets": secrets}

    def playbook(self, operator, name, *arguments, note="", fault=None):
        age = f"{operator} operator at revision {self.checkouts[operator]} of {self.revision}"
        inventory = self.host.scratch / operator / INVENTORY
        return self.host.playbook(name, inventory, *arguments, note=f"{age}{note and ': '}{note}", fault=fault)

    def site(self, operator, *arguments, note="", fault=None):
        before, unfinished = self._deployed_now(), self.host.has_unfinished_work()
        run = self.playbook(operator, "site", *arguments, note=note, fault=fault)
        revision = self.checkouts[operator]
        if revision < self.deployed:
            after = self._deployed_now()
            # A recovery may remove a container, but it creates none.
            if differences := {what for what, _ in (after - before if unfinished else after ^ before)}:
                raise Finding(f"an older checkout changed {', '.join(sorted(differences))}")
        elif run.rc == 0 and has_changed(run):
            self.deployed = revision
        return run

    def _deployed_now(self):
        containers = {("the containers", each["Id"]) for each in self.host.containers().values()}
        return containers | {(path.name, path.read_text()) for path in self.sandbox.root.glob("secrets/*.env")}


def has_changed(run):
    return not re.search(r"(?m)^soak +: .* changed=0 ", run.output)
