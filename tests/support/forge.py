"""Real git repositories in a directory, which stand for a team's git server."""

import base64
import contextlib
import functools
import http.server
import os
import subprocess
import threading

VOICE, KIT, MEMORY, HOST = "robot-voice-chat", "robot-mcp-kit", "robot-mcp-memory", "brain-host"
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(directory, *arguments):
    command = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    done = subprocess.run(command, env={**os.environ, **_NO_CONFIG}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(directory, files):
    """None removes a file."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if content is None else path.write_text(content)


def commit(directory, files):
    write(directory, files)
    git(directory, "add", "--all", "--force", "--", *files)
    git(directory, "commit", "--quiet", "--message=change")
    return git(directory, "rev-parse", "HEAD")


def fingerprint(directory):
    """Every file under it with its content and time, `.git` included."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.rglob("*") if path.is_file()}


class Forge:
    def __init__(self, directory, brain="scratch", memory="scratch"):
        self.directory, self._brain = directory, brain
        contents = {
            VOICE: {"app.py": "voice 1"},
            KIT: {"kit.py": "kit 1"},
            MEMORY: {"Dockerfile": f"FROM {memory}\nCOPY server.py /src/\n", "server.py": "1", "README.md": "1"},
            HOST: {"Dockerfile": self.dockerfile(), "entrypoint.sh": "1", "README.md": "1"},
        }
        for name, files in contents.items():
            self.create(name, files)

    def create(self, name, files):
        (self.directory / name).mkdir(parents=True)
        git(self.directory / name, "init", "--quiet", "--template=", "--initial-branch=main")
        self.commit(name, files)

    def dockerfile(self, **switches):
        variables = "".join(f"ENV STANDIN_{name.upper()}={value}\n" for name, value in switches.items())
        return f"FROM {self._brain}\n{variables}COPY . /src/\n"

    def commit(self, name, files):
        return commit(self.directory / name, files)

    def release(self, **switches):
        """Commit a Dockerfile whose brain has these stand-in switches."""
        return self.commit(HOST, {"Dockerfile": self.dockerfile(**switches)})

    def git(self, name, *arguments):
        return git(self.directory / name, *arguments)

    def sources(self, changes=None, *, names=(VOICE, KIT, MEMORY, HOST), **more):
        """`brain_sources`. `changes` holds further keys by repository."""
        listed = {name: {"url": str(self.directory / name), **(changes or {}).get(name, {})} for name in names}
        return {"repositories": listed, **more}

    @contextlib.contextmanager
    def behind_login(self, user, password):
        """Serve the repositories over HTTP on loopback, and yield the address."""
        expected = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        forge = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                if self.headers["Authorization"] == expected:
                    forge.git(self.path.split("/")[1], "update-server-info")
                    return super().do_GET()
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="forge"')
                return self.end_headers()

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=self.directory)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield f"127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
