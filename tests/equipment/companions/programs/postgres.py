"""A stand-in for the entry point of the official PostgreSQL image. The server itself is real."""

import os
import subprocess
import sys
from pathlib import Path

UID = 999


def initialise(data):
    user, password = os.environ["POSTGRES_USER"], os.environ["POSTGRES_PASSWORD_FILE"]
    options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--auth=trust"]
    subprocess.run(["initdb", f"--username={user}", f"--pwfile={password}", *options], check=True)
    with (data / "pg_hba.conf").open("a") as rules:
        rules.write("host all all all scram-sha-256\n")
    with (data / "postgresql.conf").open("a") as settings:
        settings.write("listen_addresses = '*'\nfsync = off\n")
    subprocess.run(["pg_ctl", "--wait", "--options=-c listen_addresses=''", "start"], check=True)
    subprocess.run(["createdb", f"--username={user}", os.environ["POSTGRES_DB"]], check=True)
    subprocess.run(["pg_ctl", "--wait", "stop"], check=True)


def main():
    data = Path(os.environ["PGDATA"])
    data.mkdir(0o700, exist_ok=True)
    os.chown(data, UID, UID)
    os.setgroups([])
    os.setgid(UID)
    os.setuid(UID)
    # The official image reads it at every start, as this account.
    if not Path(os.environ["POSTGRES_PASSWORD_FILE"]).read_text().strip():
        sys.exit("Error: Database is uninitialized and superuser password is not specified.")
    if not (data / "PG_VERSION").exists():
        initialise(data)
    os.execvp(sys.argv[1], sys.argv[1:])
