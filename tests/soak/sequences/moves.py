"""Move a brain to a second host and back again, in a sequence."""

from tests.soak.sequences.host import Finding
from tests.soak.sequences.operations import draw_fault, require_serving
from tests.soak.sequences.team import OPERATORS
from tests.support.sandbox import Sandbox

_EVENTS = {"create": 4, "start": 4, "kill": 1, "die": 4, "destroy": 4, "serve": 2}


class MoveOperations:
    def __init__(self, brains):
        self.brains, self.team, self.host, self.dice = brains, brains.team, brains.host, brains.dice

    def weights(self):
        return {self.move_and_return: 3}

    def move_and_return(self):
        """The way out starts from whatever state the host is in, and may be refused. The way back has to succeed."""
        team, home, operator = self.team, self.host.sandbox, self.dice.choice(OPERATORS)
        if not (brain := self.brains.running_brain()) or brain not in team.present():
            return
        declared = {**team.instances[brain.name], "image": team.new_tag(brain, schema=self.brains.highest_schema)}
        declared.pop("renamed_from", None)
        # Inside the first host's directory, where the model looks for rows.
        (directory := home.directory / f"second-{len(self.host.steps)}").mkdir()
        with Sandbox(home.client, home.images, directory) as second:
            self.host.prefixes.add(second.prefix)
            before = team.instances.pop(brain.name)
            self._move(operator, second, [{**declared, "port": second.spare_port()}], f"{brain.name} goes away")
            if not (has_arrived := brain.name in second.ids()):
                team.instances[brain.name] = before
            else:
                require_serving(brain)
                self._tidy_home()
                team.instances[brain.name] = declared
            if self._move(operator, second, [], f"{brain.name} comes back").rc and has_arrived:
                raise Finding(f"{brain.name} could not be moved back")
            if brain.name in second.ids():
                raise Finding(f"{brain.name} is still on the second host")
            if has_arrived:
                require_serving(brain)
                self.host.counts["moves"] += 2
        team.publish(operator)

    def _tidy_home(self):
        self.brains.undo_hand_edits()
        if not self.team.memory.write():
            self.host.brainctl("restart", "memory")

    def _move(self, operator, second, instances, note):
        settings = {key: value for key, value in self.team.settings_with(instances).items() if "backup" not in key}
        self.team.publish(operator, second=second.variables(**settings))
        run = self.team.playbook(operator, "move", note=note, fault=draw_fault(self.dice, events=_EVENTS))
        return self.team.playbook(operator, "move", note="again") if run.rc < 0 else run
