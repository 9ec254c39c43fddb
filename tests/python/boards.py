"""Devices for `--device` that are this machine: a real sshd on loopback, and a stand-in for adb."""

import getpass
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

# All that the device's shell may use.
TOOLS = ["base64", "chmod", "getconf", "head", "id", "mkdir", "mv", "rm", "uname", "wc"]


def program(name):
    path = shutil.which(name, path=f"{os.defpath}:/usr/sbin")
    if not path:
        pytest.skip(f"{name} is missing; .ci/run installs it")
    return path


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return result


@contextmanager
def sshd(folder):
    """Serves this user with new keys in `folder`, and yields its port."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        AuthenticationMethods publickey
        KexAlgorithms curve25519-sha256
        PidFile none
        StrictModes no
        AcceptEnv BOARD_LOGIN
        ForceCommand . "$BOARD_LOGIN"; exec sh -c "$SSH_ORIGINAL_COMMAND"
    """)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # The system's service would make it.
    log = folder / "log"
    log.touch()
    with subprocess.Popen([program("sshd"), "-D", "-f", folder / "config", "-E", log]) as server:
        try:
            wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield port
        finally:
            server.terminate()


class Board:
    """`env` is the laptop's environment, and `cache` the folder in which the runner's is made."""

    def __init__(self, cli, root, address, cache):
        self.cli, self.root, self.address, self.cache = cli, root, address, cache
        (root / "bin").mkdir(parents=True)
        (root / "laptop-tmp").mkdir()
        self.env = os.environ | {
            "PATH": f"{root}/laptop-bin:{os.environ['PATH']}",
            "TMPDIR": f"{root}/laptop-tmp",
            "XDG_CACHE_HOME": f"{root}/laptop-cache",
        }

    def __call__(self, *args, code=0, **variables):
        """Runs a command on it, with more environment variables."""
        env = self.env | {name: str(value) for name, value in variables.items()}
        return self.cli(*args, "--device", self.address, code=code, env=env)

    def json(self, *args, **variables):
        return json.loads(self(*args, "--json", **variables).stdout)

    def run(self, model, x, *flags, **variables):
        """Returns the outputs for the input `x`, and what went to standard error."""
        np.save(self.root / "x.npy", x)
        files = "--input", self.root / "x.npy", "--output-dir", self.root / "out"
        result = self("run", model, *files, "--output-format", "npy", "--json", *flags, **variables)
        listed = json.loads(result.stdout)["outputs"]
        return {each["name"]: np.load(each["file"]) for each in listed}, result.stderr

    @property
    def folder(self):
        return self.cache / f"edgewise-device-{os.geteuid()}"

    def files(self, pattern="[0-9a-f]*"):
        """The largest first. By default they are the models and the inputs."""
        return sorted(self.folder.glob(pattern), key=lambda path: -path.stat().st_size)

    def runners(self):
        """The processes that serve in its folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_runner = b"--serve" in (process / "cmdline").read_bytes()
                if is_runner and (process / "cwd").readlink() == self.folder:
                    found.append(int(process.name))
        return found

    def assert_tidy(self):
        wait_for(lambda: not self.runners() and not list(self.folder.glob("*.tmp")))
        assert not list((self.root / "laptop-tmp").iterdir())

    def claim_to_be(self, system, architecture):
        script(self.root / "bin/uname", f'[ "$1" = -s ] && echo {system} || echo {architecture}')


class SshBoard(Board):
    """Its login prints to the link, and the user's configuration is one for typing at it."""

    def __init__(self, cli, root, keys, port):
        super().__init__(cli, root, f"ssh://{getpass.getuser()}@board:{port}", root / "home/.cache")
        (root / "login").write_text(f"""
            export HOME={root}/home PATH={root}/bin:$PATH
            printf 'Welcome!\\r\\n\\000\\377no line break'
        """)
        self.config = root / "ssh_config"
        self.config.write_text(f"""
            HostName 127.0.0.1
            IdentityFile {keys}/user
            IdentitiesOnly yes
            IdentityAgent none
            UserKnownHostsFile {keys}/known_hosts
            GlobalKnownHostsFile none
            BatchMode yes
            SetEnv BOARD_LOGIN={root}/login
            RequestTTY force
            RemoteCommand tmux
        """)
        self.use_ssh()

    def use_ssh(self, *flags):
        words = [program("ssh"), "-F", str(self.config), *flags]
        script(self.root / "laptop-bin/ssh", f'exec {shlex.join(words)} "$@"')

    def count_bytes(self):
        self.use_ssh("-o", "LogLevel=VERBOSE", "-E", f"{self.root}/ssh.log")

    def bytes_received(self):
        """In the latest connection, as ssh counts them."""
        return int(re.findall(r"Transferred: sent (\d+)", (self.root / "ssh.log").read_text())[-1])


class AdbBoard(Board):
    def __init__(self, cli, root):
        super().__init__(cli, root, "adb://", root / "data/local/tmp")
        self.cache.mkdir(parents=True)
        (root / "bin/sh").symlink_to(program("mksh"))
        for tool in TOOLS:
            (root / "bin" / tool).symlink_to(program("toybox"))
        self.claim_model("Phone 1")
        words = [sys.executable, "-IS", str(Path(__file__).with_name("adb_stand_in.py"))]
        script(root / "laptop-bin/adb", f'exec {shlex.join(words)} "$@"')
        self.env |= {"ADB_ROOT": str(root), "ADB_DEVICES": "phone=device"}
        self.env.pop("ANDROID_SERIAL", None)

    def claim_model(self, model):
        script(self.root / "bin/getprop", f'[ "$1" != ro.product.model ] || echo "{model}"')

    def count_bytes(self):
        """It always does."""

    def bytes_received(self):
        with suppress(FileNotFoundError):
            return int((self.root / "received").read_text() or 0)
        return 0
