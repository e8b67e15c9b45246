"""A throwaway MariaDB server on loopback that writes every statement to its general and slow logs."""

import getpass
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from generators.recording.postgres import HOST, free_port

_SERVER, _INSTALLER, _CLIENT = "mariadbd", "mariadb-install-db", "mariadb"


def is_installed() -> bool:
    """Whether `temporary_server` can start a server here."""
    return all(map(_find, (_SERVER, _INSTALLER, _CLIENT)))


@dataclass(frozen=True)
class Server:
    """A running server. Its one user needs no password."""

    directory: Path
    port: int
    user: str
    database: str

    def log(self, kind: str) -> Path:
        """The `general`, `slow` or `audit` log."""
        return self.directory / f"{kind}.log"

    def execute(self, script: str) -> None:
        """Run SQL through the command-line client, in one session."""
        place = [f"--host={HOST}", f"--port={self.port}", f"--user={self.user}", self.database]
        command = [_find(_CLIENT), "--no-defaults", *place]
        subprocess.run(command, input=script, text=True, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def temporary_server(user: str, database: str, setup: str, *, audit: bool = False) -> Iterator[Server]:
    """Start a server, and run `setup` in `database` before logging begins. Data and logs are deleted on exit."""
    if not is_installed():
        raise RuntimeError("MariaDB is not installed: install mariadb-server")
    with tempfile.TemporaryDirectory(prefix="goalseg-mariadb-") as directory:
        server = Server(Path(directory), free_port(), user, database)
        common = ["--no-defaults", f"--datadir={directory}/data", f"--user={getpass.getuser()}"]
        common += ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"]
        subprocess.run([_find(_INSTALLER), *common, "--skip-test-db"], check=True, capture_output=True)
        (server.directory / "init.sql").write_text(
            f"CREATE DATABASE {database};\nUSE {database};\n{setup}\n"
            f"CREATE USER {user}@'{HOST}';\nGRANT ALL ON {database}.* TO {user}@'{HOST}';\n"
            "SET GLOBAL general_log = 1, GLOBAL slow_query_log = 1, GLOBAL long_query_time = 0;\n"
        )
        settings = {"bind-address": HOST, "port": server.port, "socket": "mariadb.sock", "skip-name-resolve": 1}
        settings |= {"init-file": server.directory / "init.sql", "general-log-file": server.log("general")}
        settings |= {"slow-query-log-file": server.log("slow")}
        if audit:
            settings |= {"plugin-load-add": "server_audit", "server-audit-logging": 1}
            settings |= {"server-audit-file-path": server.log("audit")}
        command = [_find(_SERVER), *common, *(f"--{name}={value}" for name, value in settings.items())]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TZ": "UTC"}) as process:
            try:
                if not any("ready for connections" in line for line in process.stderr or ()):
                    raise RuntimeError("MariaDB did not start")
                yield server
            finally:
                process.kill()


def _find(program: str) -> str:
    """Debian keeps the server off an ordinary user's PATH."""
    return shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])) or ""
