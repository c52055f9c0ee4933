"""A shell in which the manual's commands can change nothing of this machine's, and ask no registry."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.support.kernels import TIMEOUT, isolated_environment
from tests.support.manual import ROOT

PROGRAMS = Path(sys.executable).parent

_LAB_SETTINGS = {
    "ServerApp": {"ip": "127.0.0.1", "port": 0, "allow_root": True},
    "LabApp": {"open_browser": False, "extension_manager": "readonly"},
    "LanguageServerManager": {"autodetect": False},
}


class Terminal:
    def __init__(self, home):
        self.home, self.folder = home, ROOT
        self.variables = isolated_environment(home, PATH=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")

    def run(self, script):
        """Gives what it printed, and fails at the first line that does."""
        done = subprocess.run(["bash", "-ec", script], stdout=subprocess.PIPE, **self._options())
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    def _options(self):
        streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "text": True}
        return {"cwd": self.folder, "env": self.variables, **streams}

    def enter_clone(self):
        """A copy of the working tree, so that uncommitted work is tested too."""
        self.folder = self.home / "kedi-kernel"
        for name in _told_by("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (ROOT / name).is_file():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.folder / name)

    def activate_new_environment(self):
        """It can import every package of the running one but Kedi, and its pip has no index."""
        venv.create(prefix := self.home / "environment", symlinks=True)
        # Python does not read the .pth files of a folder that is added this way, and Kedi is installed by one.
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        for name in ("pip", "jupyter", "jupyter-execute", "jupyter-lab"):
            script = (PROGRAMS / name).read_text("utf-8").replace(str(PROGRAMS), str(prefix / "bin"))
            assert str(prefix) in script, f"{name} would act on the running environment"
            (prefix / "bin" / name).write_text(script, encoding="utf-8")
            (prefix / "bin" / name).chmod(0o755)
        del self.variables["PYTHONPATH"]
        self.variables |= {
            "PATH": f"{prefix / 'bin'}{os.pathsep}{os.defpath}",
            "JUPYTERLAB_DIR": str(Path(sys.prefix, "share/jupyter/lab")),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(Path(sys.prefix, "left-out")),
            # pip reads these backwards. It builds with the installed hatchling, and compares no borrowed packages.
            "PIP_NO_BUILD_ISOLATION": "0",
            "PIP_NO_WARN_CONFLICTS": "0",
            "PIP_NO_COMPILE": "0",
        }
        return prefix

    def use_cache_of_uv(self):
        self.variables |= {"UV_OFFLINE": "1", "UV_CACHE_DIR": _told_by(PROGRAMS / "uv", "cache", "dir")}

    def use_cache_of_npm(self):
        # The cache is looked up by address, so it takes the registry's too.
        self.variables |= {f"npm_config_{key}": _told_by("npm", "config", "get", key) for key in ("cache", "registry")}
        self.variables |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}

    @contextmanager
    def serving_jupyter(self, command):
        """Gives a function that fetches a path from the server."""
        Path(self.variables["JUPYTER_CONFIG_DIR"], "jupyter_server_config.json").write_text(json.dumps(_LAB_SETTINGS))
        log, deadline = self.home / "server.log", time.monotonic() + TIMEOUT
        with log.open("w") as output, subprocess.Popen(command.split(), stdout=output, **self._options()) as server:
            try:
                while "is running at" not in log.read_text():
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.1)
                (file,) = Path(self.variables["JUPYTER_DATA_DIR"], "runtime").glob("jpserver-*.json")
                info, opener = json.loads(file.read_text()), build_opener(ProxyHandler({}))
                yield lambda path: opener.open(f"{info['url']}{path}?token={info['token']}").read().decode()
            finally:
                server.terminate()


def _told_by(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()
