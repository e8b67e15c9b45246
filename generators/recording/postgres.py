"""A throwaway PostgreSQL server on loopback that logs every statement."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
SUPERUSER = "postgres"
DEBIAN_PREFIX = "%m [%p] %q%u@%d "
_DEFAULTS = {
    "log_min_duration_statement": "0",
    "log_line_prefix": DEBIAN_PREFIX,
    "log_timezone": "UTC",
    "timezone": "UTC",
    "log_checkpoints": "off",
    "fsync": "off",
    "listen_addresses": HOST,
    "unix_socket_directories": "",
}


def is_installed() -> bool:
    """Whether `temporary_server` can start a server here."""
    return _find_programs() is not None


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Server:
    """A running server. It trusts every connection, so no password is needed."""

    programs: Path
    directory: Path
    port: int

    @property
    def log(self) -> Path:
        """The file that the server is writing now."""
        collected = self.directory / "data" / "current_logfiles"
        if collected.exists():
            return self.directory / "data" / collected.read_text().split()[1]
        return self.directory / "postgresql.log"

    def url(self, user: str = SUPERUSER, database: str = "postgres", scheme: str = "postgresql") -> str:
        return f"{scheme}://{user}@{HOST}:{self.port}/{database}"

    def environment(self, user: str = SUPERUSER, database: str = "postgres") -> dict[str, str]:
        """An environment in which a libpq client reaches this server and no other."""
        return _plain_environment() | {"PGHOST": HOST, "PGPORT": str(self.port), "PGUSER": user, "PGDATABASE": database}

    def run(
        self, program: str, *arguments: str, user: str = SUPERUSER, database: str = "postgres", stdin: str = ""
    ) -> str:
        """Run a client program such as psql or pgbench to its end, and return its output."""
        command = [str(self.programs / program), *arguments]
        environment = self.environment(user, database)
        return _output(subprocess.run(command, env=environment, input=stdin, capture_output=True, text=True))

    def execute(self, script: str, user: str = SUPERUSER, database: str = "postgres") -> str:
        """Run SQL through psql, and return the rows, one a line."""
        return self.run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", user=user, database=database, stdin=script)

    def rotate_log(self) -> Path:
        """Make the logging collector start a new file, and return it."""
        previous = self.log
        if previous.parent == self.directory:
            raise RuntimeError("log rotation needs temporary_server(collector=True)")
        deadline = time.monotonic() + 10
        # Files are named by the second, so a rotation within the same second reopens the old one.
        while self.log == previous:
            if time.monotonic() > deadline:
                raise RuntimeError("PostgreSQL did not rotate its log")
            self._administer("pg_ctl", "logrotate")
            time.sleep(0.2)
        return self.log

    def _administer(self, program: str, *arguments: str) -> None:
        owner = _owner()
        command = [str(self.programs / program), "-D", "data", *arguments]
        _output(
            subprocess.run(
                command,
                cwd=self.directory,
                env=_plain_environment(),
                user=owner,
                group=owner,
                capture_output=True,
                text=True,
            )
        )


@contextmanager
def temporary_server(*, collector: bool = False, **settings: str | int) -> Iterator[Server]:
    """Start a server with the given postgresql.conf settings. Its data and logs are deleted on exit.

    With `collector`, logs go through logging_collector and can be rotated, but reach the file a moment late.
    """
    programs = _find_programs()
    if programs is None:
        raise RuntimeError("PostgreSQL is not installed: initdb is neither on PATH nor under /usr/lib/postgresql")
    with tempfile.TemporaryDirectory(prefix="goalseg-postgres-") as directory:
        if owner := _owner():
            shutil.chown(directory, owner, owner)
        server = Server(programs, Path(directory), free_port())
        server._administer("initdb", "-U", SUPERUSER, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        _configure(server, {**_DEFAULTS, "logging_collector": int(collector), **settings, "port": server.port})
        try:
            server._administer("pg_ctl", "start", "-l", server.log.name)
        except RuntimeError as error:
            raise RuntimeError(f"PostgreSQL did not start:\n{server.log.read_text()}") from error
        try:
            yield server
        finally:
            server._administer("pg_ctl", "stop", "-m", "immediate")


def _configure(server: Server, settings: Mapping[str, str | int]) -> None:
    with (server.directory / "data" / "postgresql.conf").open("a") as file:
        for name, value in settings.items():
            escaped = str(value).replace("\\", "\\\\").replace("'", "''")
            file.write(f"{name} = '{escaped}'\n")


def _find_programs() -> Path | None:
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    # Debian keeps the server's programs off PATH.
    return max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


def _owner() -> str | None:
    """The account to switch to, since PostgreSQL refuses to run as root."""
    return "postgres" if os.geteuid() == 0 else None


def _plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def _output(process: subprocess.CompletedProcess[str]) -> str:
    if process.returncode:
        raise RuntimeError(f"{Path(process.args[0]).name} failed: {process.stderr.strip()}")
    return process.stdout
