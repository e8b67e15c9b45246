"""pgbouncer in transaction mode, in front of a throwaway PostgreSQL server."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from generators.recording.postgres import HOST, Server, free_port
from generators.recording.programs import service

SETTINGS = """
[databases]
{database} = host={host} port={server_port} user={database}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
"""


@contextmanager
def pooler(server: Server, database: str, directory: Path) -> Iterator[int]:
    """Pool five connections of the database's owner, and give the port to connect to."""
    port = free_port()
    settings = directory / "pgbouncer.ini"
    settings.write_text(SETTINGS.format(database=database, host=HOST, server_port=server.port, port=port))
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"  # Debian keeps it off an ordinary user's PATH
    account = ["--user=nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
    with service([program, *account, settings], directory, port):
        yield port
