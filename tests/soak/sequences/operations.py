"""What operators do to the brains in a sequence. Each operation takes one step or a few."""

import json
import re
import signal
import time
from pathlib import Path

from tests.soak.sequences.host import Fault, Finding
from tests.soak.sequences.team import OPERATORS, has_changed
from tests.support.waiting import wait_for

# The engine events that a fault can follow, each with the highest count that a swap of one brain reaches.
_EVENTS = {"create": 2, "start": 2, "update": 1, "kill": 1, "die": 3, "destroy": 2, "rename": 1, "serve": 1}
_SIGNALS = (signal.SIGKILL,) * 5 + (signal.SIGINT, signal.SIGHUP)
_FAULT_SHARE = 0.65
_ACTIVE = ("running", "paused", "restarting")
_RENAMED = "-by-hand"


def draw_fault(dice, signals=(signal.SIGKILL,), events=None):
    if dice.random() > _FAULT_SHARE:
        return None
    # The likeliest to lose rows: a run dies while its new container serves.
    if dice.random() < 0.45:
        return Fault(signal.SIGKILL, "serve", 1, dice.choice((0, 0.2, 0.4)))
    action, most = dice.choice(list((events or _EVENTS).items()))
    return Fault(dice.choice(signals), action, dice.randint(1, most), dice.choice((0, 0, 0.03, 0.1)))


class Operations:
    def __init__(self, team, dice):
        self.team, self.host, self.sandbox, self.dice = team, team.host, team.sandbox, dice
        self._last = team.brains[0]
        # While it is set, every operation is about this brain.
        self._pinned = None
        self.highest_schema = 2

    def weights(self):
        return {
            self.update: 14,
            self.restart: 5,
            self.rollback: 4,
            self.down: 1,
            self.back_up: 5,
            self.restore: 4,
            self.look: 7,
            self.edit_and_deploy: 6,
            self.deploy: 3,
            self.rename_in_inventory: 1 if self.host.has_setting("renamed_from") else 0,
            self.interfere_with_a_mission: 4 if self.host.has_setting("brain_wait_idle") else 0,
            self.use_docker: 30,
            self.remove_image: 2,
            self.link_directory: 2,
            self.move_directory_away: 1,
            self.rename_brain: 1,
            self.deploy_from_a_copy: 1,
        }

    def _brain(self):
        """Mostly the one before, since trouble comes from several things happening to one brain."""
        if self.dice.random() < 0.3 or self._last not in self.team.present():
            self._last = self.dice.choice(self.team.present())
        return self._pinned or self._last

    def _fault(self):
        return draw_fault(self.dice, _SIGNALS)

    def _directory(self, brain):
        return self.sandbox.shared / "brain" / brain.name

    def _switches(self, brain):
        """An image that is good or bad, and that keeps the database's schema or migrates it."""
        schema = (brain.schema or 2) + (self.dice.random() < 0.3)
        self.highest_schema = max(self.highest_schema, schema)
        flaws = ({}, {}, {}, {"crash_after_store": 1}, {"crash_after_ready": 0.6}, {"never_ready": 1})
        return {"schema": schema, **self.dice.choice(flaws)}

    # Commands

    def update(self):
        brain = self._brain()
        # `update` knows only brains that have a container.
        if self.host.containers().keys().isdisjoint((brain.name, f"{brain.name}.next")):
            self.host.brainctl("restart", brain.name, fault=self._fault())
            return
        switches = self._switches(brain)
        image = self.sandbox.variant(tag=self.team.tags[brain][-1], **switches)
        # A deploy that failed has left the brain on an earlier tag.
        for tag in self.team.tags[brain][:-1]:
            self.host.api.tag(image, *tag.split(":"))
        self.host.brainctl("update", "--yes", brain.name, note=f"new image with {switches}", fault=self._fault())

    def restart(self):
        dataset = self.team.memory if self.dice.random() < 0.25 else self._brain()
        self.host.brainctl("restart", dataset.name, fault=self._fault())

    def rollback(self):
        brain, with_data = self._brain(), self.dice.random() < 0.5
        brain.may_be_rewound |= with_data
        if with_data:
            brain.must_survive = set()  # The snapshot may be older than a backup that is being restored.
        self.host.brainctl("rollback", brain.name, *["--snapshot"] * with_data, fault=self._fault())

    def down(self):
        self.host.brainctl("down", self._brain().name, fault=self._fault())

    def back_up(self):
        expected = self.rows_to_back_up()
        run = self.changing_nothing("backup", "--json", "--to", str(self.sandbox.shared / "backups"))
        if run.rc:
            raise Finding("the backup failed")
        path = json.JSONDecoder().raw_decode(run.output, run.output.index("{\n"))[0]["path"]
        self.keep_backup(path, self.host.read(path), expected)

    def rows_to_back_up(self):
        """What is in use now, which during unfinished work may be less than what was acknowledged."""
        datasets = [self.team.memory, *self.team.brains]
        return {each: set(each.acknowledged) & self._rows_in_use(each) for each in datasets}

    def keep_backup(self, word, places, expected):
        """Check a backup, and offer it to later restores under the `word` that names it."""
        saved = {Path(name).name: place.rows for name, place in places.items()}
        for dataset, rows in expected.items():
            if lacking := rows - set().union(*(saved.get(name, ()) for name in dataset.names)):
                raise Finding(f"the backup lacks {len(lacking)} of the {len(rows)} rows of {dataset.name}")
        self.team.archives.append((word, saved))

    def _rows_in_use(self, dataset):
        probe = dataset.write()
        places = self.host.read(self.sandbox.directory).values()
        return next((place.rows for place in places if probe in place.rows), set())

    def restore(self):
        dataset = self.team.memory if self.dice.random() < 0.2 else self._brain()
        if not (archives := [each for each in self.team.archives if dataset.name in each[1]]):
            self.back_up()
            return
        path, saved = self.dice.choice(archives)
        # An earlier request that is still unfinished may take more rows out of use than this one.
        kept = saved[dataset.name] & dataset.must_survive if dataset.may_be_rewound else saved[dataset.name]
        if not self.host.has_unfinished_work():
            dataset.must_survive = kept
        dataset.may_be_rewound = True
        self.host.brainctl("restore", path, dataset.name, "--yes", fault=self._fault())

    def look(self):
        """Commands that have no business changing anything."""
        words = self.dice.choice(
            [("status",), ("status",), ("ls",), ("restart", "mistyped"), ("update", "--dry-run"), ("history",)]
        )
        run = self.changing_nothing(*words)
        if words == ("status",) and run.rc not in (0, 3, 4):
            raise Finding("status did not report")

    def changing_nothing(self, *words, fault=None):
        def containers():
            return {name: each["Id"] for name, each in self.host.containers().items()}

        before = containers()
        run = self.host.brainctl(*words, fault=fault)
        if containers() != before:
            raise Finding(f"{words[0]} changed the containers")
        return run

    # Playbooks

    def edit_and_deploy(self):
        team, brain, operator = self.team, self._brain(), self.dice.choice(OPERATORS)
        kind = self.dice.choice(("image", "image", "setting", "key", "third brain"))
        note = f"new {kind} for {brain.name}"
        if kind == "image":
            switches = self._switches(brain)
            team.instances[brain.name]["image"] = team.new_tag(brain, **switches)
            note += f" with {switches}"
        elif kind == "setting":
            team.instances[brain.name]["env"] = {"SOAK_SETTING": str(team.revision)}
        elif kind == "key":
            team.secrets[brain.name] = {"GROQ_API_KEY": f"provider-key-{team.revision}"}
        else:
            third = team.instances[team.brains[2].name]
            third["state"] = "present" if third.get("state") == "absent" else "absent"
            note = f"{third['name']} is {third['state']}"
        team.publish(operator)
        self._site(operator, note)
        if self.dice.random() < 0.25:
            (colleague,) = set(OPERATORS) - {operator}
            team.site(colleague)

    def deploy(self):
        operator = self.dice.choice(OPERATORS)
        if self.dice.random() < 0.6:
            self.team.pull(operator)
        self._site(operator)

    def _site(self, operator, note=""):
        self.team.site(operator, note=note, fault=draw_fault(self.dice))

    def rename_in_inventory(self):
        if brain := self.running_brain():
            team, operator, old = self.team, self.dice.choice(OPERATORS), brain.name
            brain.names.append(self._new_name(brain))
            team.instances[brain.name] = {**team.instances.pop(old), "name": brain.name, "renamed_from": old}
            team.secrets[brain.name] = team.secrets.get(old, {})
            team.publish(operator)
            self._site(operator, f"{brain.name} is renamed_from {old}")

    def _new_name(self, brain):
        return f"{brain.name[0]}{len(self.host.steps)}"

    # Missions

    def interfere_with_a_mission(self):
        """No command that would stop the brain may end its mission."""
        brain, containers = self.running_brain(), self.host.containers()
        # A container whose deploy is still open may yet be undone, mission or not.
        if not brain or brain.name not in containers or self.host.has_unfinished_work():
            return
        before = self.host.api.inspect_container(containers[brain.name])
        if any(entry.startswith("STANDIN_CRASH") for entry in before["Config"]["Env"]):
            return
        # The mission tables are trusted only once they show a finished mission.
        if not (brain.post("/api/missions", {"seconds": 0}) and brain.post("/api/missions", {"planner": False})):
            return
        self.host.transcript.append(f"A mission begins on {brain.name}.")
        self._pinned = brain
        self.dice.choice((self.update, self.restart, self.rollback, self.down, self.restore, self.edit_and_deploy))()
        self._pinned = None
        now = [each for each in self.host.containers().values() if each["Id"] == before["Id"]]
        if not now or self.host.api.inspect_container(now[0])["State"] != before["State"]:
            raise Finding(f"the mission of {brain.name} was ended")
        brain.post("/api/missions", {"finish": True})

    # Docker by hand

    def use_docker(self):
        containers, brain = self.host.containers(), self._brain()
        own = [name for name in containers if name.partition(".")[0].removesuffix(_RENAMED) == brain.name]
        # While memory is down, most deploys only wait and fail.
        if containers.get("memory", {}).get("State") in ("paused", "exited"):
            own = ["memory"]
        # While a renamed container holds a brain's port, `site` rightly refuses.
        elif self.dice.random() < 0.4:
            own = [name for name in containers if name.endswith(_RENAMED)] or own
        if names := own if own and self.dice.random() < 0.8 else list(containers):
            self.use_docker_on(self.dice.choice(names), containers)

    def use_docker_on(self, name, containers):
        api, container = self.host.api, containers[name]["Id"]
        new_name = name.removesuffix(_RENAMED) if name.endswith(_RENAMED) else name + _RENAMED
        actions = {
            "pause": lambda: api.pause(container),
            "unpause": lambda: api.unpause(container),
            "stop": lambda: api.stop(container, timeout=30),
            "start": lambda: self._start(container),
            "rm -f": lambda: api.remove_container(container, force=True),
            "rename": lambda: api.rename(container, self.sandbox.prefix + new_name),
            "update --cpu-shares 512": lambda: api.update_container(container, cpu_shares=512),
        }
        weights = {
            "running": {"pause": 3, "stop": 4, "rm -f": 2, "rename": 1, "update --cpu-shares 512": 2},
            "paused": {"unpause": 5, "rm -f": 1},
            "restarting": {"stop": 2, "rm -f": 1},
        }.get(containers[name]["State"], {"start": 6, "rm -f": 1, "rename": 1})
        if name.endswith(_RENAMED):
            weights["rename"] = 10
        # A person who starts a second writer has only themselves to blame.
        if "start" in weights and self._shares_data(name, containers):
            del weights["start"]
        (verb,) = self.dice.choices(list(weights), weights.values())
        self.host.by_hand(f"docker {verb} {name}", actions[verb])

    def _start(self, container):
        self.host.api.start(container)
        # Long enough for its clients to write something.
        time.sleep(0.7)

    def _shares_data(self, name, containers):
        def owner(each):
            first = each.removesuffix(_RENAMED).removesuffix(".next").removesuffix(".new").removesuffix(_RENAMED)
            return next((brain for brain in self.team.brains if first in brain.names), first)

        return any(each["State"] in _ACTIVE and owner(other) == owner(name) for other, each in containers.items())

    def remove_image(self):
        """One that only the product keeps, for a rollback."""
        kept = f"binabik-kept:{self.sandbox.prefix}."
        used = {each["ImageID"] for each in self.host.containers().values()}
        images = [self.host.api.inspect_image(each["Id"]) for each in self.host.api.images(name=f"{kept}*")]
        spare = [
            each["Id"]
            for each in sorted(images, key=lambda each: each["Created"])
            if each["Id"] not in used and all(tag.startswith(kept) for tag in each["RepoTags"])
        ]
        if spare:
            image = self.dice.choice(spare)
            self.host.by_hand(f"docker rmi -f {image[7:19]}", lambda: self.host.api.remove_image(image, force=True))

    # Directories by hand

    def link_directory(self):
        """Move a data directory and leave a link to it, or put it back."""
        path = self._directory(self._brain())
        if path.is_symlink():
            target = path.resolve()
            self.host.by_hand(
                f"mv {target.name} back to brain/{path.name}", lambda: (path.unlink(), target.rename(path))
            )
        elif path.is_dir():
            # Beside it, because only root may move root's directory to another parent.
            target = path.with_name(f".moved-{len(self.host.steps)}")
            words = f"mv brain/{path.name} {target.name}, and link to it"
            self.host.by_hand(words, lambda: (path.rename(target), path.symlink_to(target)))

    def running_brain(self):
        brain = self._brain()
        return brain if brain.write() and self._directory(brain).exists() else None

    def move_directory_away(self):
        if brain := self.running_brain():
            path = self._directory(brain)
            away = path.with_name(f".away-{len(self.host.steps)}")
            self.host.by_hand(f"mv brain/{path.name} {away.name}", lambda: path.rename(away))
            self.host.brainctl("restart", brain.name)
            self._move_back(away, path)

    def _move_back(self, moved, path):
        if path.exists():
            raise Finding(f"brain/{path.name} was made anew, although its container's directory had only been moved")
        self.host.by_hand(f"mv {moved.name} back to brain/{path.name}", lambda: moved.rename(path))

    def rename_brain(self):
        """Rename the directory and the instance. If `site` does not go through, both are changed back."""
        if not (brain := self.running_brain()):
            return
        team, operator, path = self.team, self.dice.choice(OPERATORS), self._directory(brain)
        old, new = brain.name, self._new_name(brain)
        declared = team.instances.pop(old)
        team.instances[new] = {**declared, "name": new, "port": self.sandbox.spare_port()}
        team.instances[new].pop("renamed_from", None)
        if says_absent := self.dice.random() < 0.5:
            team.instances[old] = {**declared, "state": "absent"}
        brain.names.append(new)
        self.host.by_hand(f"mv brain/{old} brain/{new}", lambda: path.rename(path.with_name(new)))
        team.publish(operator)
        if team.site(operator, note=f"{old} is {'absent' if says_absent else 'not listed'}, and {new} is new").rc:
            brain.names.append(old)
            team.instances[old], team.instances[new]["state"] = declared, "absent"
            team.publish(operator)
            self._move_back(path.with_name(new), path)

    def deploy_from_a_copy(self):
        """Copy the shared directory while the brains run, and later point `site` at the copy."""
        if self.running_brain():
            operator, copy = self.dice.choice(OPERATORS), self.sandbox.directory / "copy"
            copy_shared = ("sh", "-c", 'cp -a "$0" "$1" || true', str(self.sandbox.shared), str(copy))
            self.host.by_hand("cp -a shared copy", lambda: (self.sandbox.as_root(*copy_shared), time.sleep(0.5)))
            self.team.pull(operator)
            self.team.playbook(operator, "site", f"-ebrain_shared={copy}")
            self.host.by_hand("rm -r copy", lambda: self.sandbox.as_root("find", str(copy), "-delete"))

    # The end of a sequence

    def undo_hand_edits(self):
        for name, container in self.host.containers().items():
            if _RENAMED in name:
                self.host.by_hand(
                    f"docker rm -f {name}", lambda c=container: self.host.api.remove_container(c, force=True)
                )
            elif container["State"] == "paused":
                self.host.by_hand(f"docker unpause {name}", lambda c=container: self.host.api.unpause(c))

    def following_advice(self, command):
        """A run leaves it to a person to give up a container that serves migrated data, and says how."""
        run = command()
        advice = re.findall(r"`docker stop ([^`&]+) && docker rm \1`", run.output)
        if not (names := set(" ".join(advice).split())):
            return run
        for name in sorted(names):
            container = self.sandbox.client.containers.get(name)
            self.host.by_hand(f"docker stop {name}, as advised", container.stop)
            self.host.by_hand(f"docker rm {name}, as advised", container.remove)
        return command()

    def heal(self):
        """With good images, one run of `site` has to bring everything back, and the next has to change nothing."""
        team, operator = self.team, OPERATORS[0]
        for brain in team.brains:
            team.instances[brain.name]["image"] = team.new_tag(brain, schema=self.highest_schema)
            if brain.acknowledged:
                team.instances[brain.name]["state"] = "present"
        team.publish(operator)
        if self.following_advice(lambda: team.site(operator, note="good images for all")).rc:
            raise Finding("site did not heal the host")
        for dataset in (team.memory, *team.present()):
            require_serving(dataset)
        if has_changed(team.site(operator)):
            raise Finding("the run after a successful one changed something")


def require_serving(dataset):
    try:
        wait_for(dataset.write, timeout=20)
    except AssertionError:
        raise Finding(f"{dataset.name} does not serve after a successful run") from None
