"""One lab host with three brains and memory, and the ways in which an operator reaches it."""

import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.equipment.lab.hosts import Host, Lab
from tests.soak.faults.inside import DISK, ENGINE_DISK, HOSTNAME, PORTS, SHARED
from tests.support.commands import output_of
from tests.support.forge import HOST, KIT, VOICE
from tests.support.playbooks import Run, ansible_environment, playbook_command

ROBOT = "rap-1"
FORGE = "/home/ops/forge"
ENV_FILE = SHARED / "brain.env"
BAD_SWITCHES = {
    "crashes at once": {"STANDIN_SCHEMA": "3", "STANDIN_CRASH_AFTER_STORE": "1"},
    "serves, then crashes": {"STANDIN_SCHEMA": "3", "STANDIN_CRASH_AFTER_READY": "0.3"},
}
_TIMEOUT = 240
_REPOSITORIES = (HOST, VOICE, KIT)
_IMAGES = {
    "standin-brain:1": {"standin": "brain", "env": {"STANDIN_RETRY": "0.5", "STANDIN_DRAIN": "0.1"}},
    "standin-memory:1": {"standin": "memory"},
}
# The engine moves to a small disk too, so that it can be filled.
_SET_UP = f"""
    sudo systemctl stop docker.socket docker.service
    sudo mkdir -p {DISK} /mnt/engine
    sudo mount -t tmpfs -o size=160m,uid=1000,gid=1000,mode=755 tmpfs {DISK}
    sudo mount -t tmpfs -o size=400m,mode=710 tmpfs /mnt/engine
    sudo cp -a {ENGINE_DISK}/. /mnt/engine
    sudo mount --bind /mnt/engine {ENGINE_DISK}
    sudo systemctl start docker.service
    git config --global user.name test
    git config --global user.email test@example.com
    for name in {" ".join(_REPOSITORIES)}; do
        git init --quiet --initial-branch=main {FORGE}/$name
        git -C {FORGE}/$name commit --quiet --allow-empty --message=first
    done
"""


class Rig:
    def __init__(self, client, scenario):
        self._lab = Lab(client, scenario)
        self._agent = None
        self.archive = ""
        self.rehearses = False
        self.transcript = []
        self.instances = {
            name: {"name": name, "robot": ROBOT, "models": False, "port": port}
            for name, port in PORTS.items()
            if name != "memory"
        }
        self.instances["solo"].update(memory="none", image="standin-brain:1")

    def __enter__(self):
        # A socket's path must be short.
        self._scratch = Path(tempfile.mkdtemp(prefix="soak"))
        self._options = ["-F", str(self._lab.directory / "ssh_config"), "-oLogLevel=ERROR"]
        self._options += ["-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={self._scratch}/ssh"]
        try:
            self._stand_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._agent:
            self._agent.kill()
            self._agent.communicate()
        self._lab.destroy()
        shutil.rmtree(self._scratch)

    def _stand_up(self):
        self._lab.destroy()
        self._lab.create([Host(HOSTNAME, images=_IMAGES, robots=[ROBOT])])
        self.must(_SET_UP)
        package = subprocess.check_output(["tar", "-c", "--exclude=__pycache__", "inside"], cwd=Path(__file__).parent)
        subprocess.run(["ssh", *self._options, HOSTNAME, "tar -x"], input=package, check=True)
        # On a connection of its own, which no fault drops.
        command = ["ssh", "-oControlPath=none", *self._options, HOSTNAME, "sudo python3 -m inside"]
        self._agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.agent("mark_backup")
        self.release({})
        # From here on only the agent is root.
        self.must("sudo rm /etc/sudoers.d/ops")
        done = self.playbook("site")
        assert done.rc == 0, done.output
        self.agent("mark_backup")
        self.archive = json.loads(self.must("~/.local/bin/brainctl backup --json 2>/dev/null"))["path"]

    def agent(self, method, *arguments):
        print(json.dumps([method, arguments]), file=self._agent.stdin, flush=True)
        return json.loads(self._agent.stdout.readline())

    def as_root(self, script):
        return output_of(self._lab.container(HOSTNAME), "sh", "-c", 'sh -ec "$0" 2>&1 || true', script)

    def must(self, script):
        done = self._run(["ssh", *self._options, HOSTNAME, f"set -e\n{script}"], script)
        assert done.rc == 0, done.output
        return done.output

    def release(self, env):
        """Commit a brain with these variables to the host's repository."""
        lines = ["FROM standin-brain:1", "COPY Dockerfile /src/"]
        lines += ["ENV " + " ".join(f"{key}={value}" for key, value in env.items())] if env else []
        self.must(f"""cd {FORGE}/{HOST}; printf '%s\\n' {shlex.join(lines)} >Dockerfile
            git add Dockerfile; git commit --quiet --message=release""")

    def make_image(self, tag, env):
        changes = shlex.join(f"--change=ENV {key}={value}" for key, value in env.items())
        self.must(f"made=$(docker create standin-brain:1); docker commit {changes} $made {tag}; docker rm $made")

    def brainctl(self, *arguments, terminal=False):
        command = f"BRAIN_REHEARSE={self.rehearses} ~/.local/bin/brainctl {shlex.join(arguments)}"
        return self._run(["ssh", *self._options, "-tt" if terminal else "-T", HOSTNAME, command], command)

    def playbook(self, name, *arguments):
        variables = {
            "ansible_ssh_args": shlex.join(self._options),
            "ansible_python_interpreter": "/usr/bin/python3",
            "brain_root": f"{DISK}/brain-host",
            "brain_shared": str(SHARED),
            "brain_src": f"{DISK}/src",
            "brain_env_file": str(ENV_FILE),
            "brain_settle_time": 1,
            "brain_bake_time": 0,
            "brain_rehearse": self.rehearses,
            "brain_parallel": 3,
            "brain_memory": {"image": "standin-memory:1"},
            "brain_sources": {"repositories": {each: f"{FORGE}/{each}" for each in _REPOSITORIES}},
            "brain_instances": list(self.instances.values()),
        }
        inventory = self._scratch / "inventory.json"
        inventory.write_text(json.dumps({"brain_hosts": {"hosts": {HOSTNAME: variables}}}))
        return self._run(playbook_command(name, inventory, *arguments), shlex.join([name, *arguments]))

    def _run(self, command, words):
        done = subprocess.run(
            command,
            cwd=self._scratch,
            env=ansible_environment(self._scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_TIMEOUT,
            check=False,
        )
        self.transcript.append(f"$ {words}\n{done.stdout}[exit status {done.returncode}]")
        return Run(done.returncode, done.stdout)
