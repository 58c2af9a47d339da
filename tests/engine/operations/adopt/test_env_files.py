"""Env files as people save them, given to the real `docker --env-file` and to the collection's own reader."""

import pytest

from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.variables import as_docker_reads
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Invalid
from tests.support.old_brainctl import OPERATOR_KEY, OldBrainctl, docker

HASH = "$argon2id$v=19$m=65536,t=3,p=4$c2FsdA$aGFzaA"
# The text of a file, and the value of A for Docker and for us. None is no value, and an exception a refusal.
TABLE = {
    "quotes": ('A="x"\n', '"x"', "x"),
    "byte order mark": ("\ufeffA=x\n", "x", "x"),
    "CRLF": ("A=x\r\n", "x", "x"),
    "leading space": ("  A=x\n", "x", "x"),
    "trailing space": ("A=x \n", "x ", "x"),
    "spaces round the sign": ("A = 1\n", Invalid, "1"),
    "export": ("export A=1\n", Invalid, "1"),
    "indented comment": ("  # c\n", None, None),
    "indented assignment in a comment": ("  #A=1\n", None, None),
    "trailing comment": ("A=1 # c\n", "1 # c", "1"),
    "bare name": ("A\n", "from the shell", Invalid),
    "duplicates": ("A=1\nA=2\n", "2", "2"),
    "dollars": (f"A={HASH}\n", HASH, HASH),
    "two lines in quotes": ('A="x\nB=y"\n', '"x', "x\nB=y"),
    "no name": ("=v\n", Invalid, Invalid),
    "line separator": ("A=x\u2028y\n", "x\u2028y", "x\u2028y"),
    "over 64 KiB": (f"A={'x' * 2**16}\n", Invalid, "x" * 2**16),
}


def create_with(host, content):
    (path := host.directory / "table.env").write_bytes(content)
    done = docker(host, "create", "--env-file", path, host.images.base, environ={"A": "from the shell"})
    if done.returncode:
        return Invalid
    entries = host.client.api.inspect_container(done.stdout.strip())["Config"]["Env"]
    return dict(entry.split("=", 1) for entry in entries).get("A")


@pytest.mark.parametrize("row", TABLE)
def test_docker_and_the_collection_read_a_file_as_documented(host, row):
    text, by_docker, by_us = TABLE[row]
    assert create_with(host, text.encode()) == by_docker
    text = text.encode().decode("utf-8-sig")
    if by_us is Invalid:
        with pytest.raises(Invalid):
            EnvFile.parse(text)
        return
    assert EnvFile.parse(text).values.get("A") == by_us
    if by_docker is not Invalid:
        assert as_docker_reads(text).get("A") == by_docker


def test_docker_refuses_a_file_that_is_not_utf_8(host):
    assert create_with(host, b"A=\xe9\n") is Invalid


def test_each_value_that_they_read_differently_is_named_and_its_fix_works(host, robot, adopt_host):
    lines = {"QUOTED": '"value-one"', "PADDED": "value-two ", "NOTED": "value-three # c", "CLEAN": "value-four"}
    old = OldBrainctl(host, "".join(f"{key}={value}\r\n" for key, value in lines.items()))
    old.up("main", robot=robot, env={"ROBOT_ID": "rap-1"})
    report = "\n".join(adopt_host(check=True).lines())
    assert [key for key in lines if f"{key} in {old.env_file}" in report] == ["QUOTED", "PADDED", "NOTED"]
    assert "value-" not in report

    old.write("brain.env", f"OPERATOR_KEY={OPERATOR_KEY}\n" + "".join(f"{k}='{v}'\n" for k, v in lines.items()))
    assert [each.problem for each in adopt_host().findings] == [
        "its port is open on every interface, whatever ufw says"
    ]
