"""Kinto: two web servers under one database user, one transaction a request, pauses shorter than requests."""

import random
from contextlib import ExitStack
from pathlib import Path

from generators.recording.browser import Browser
from generators.recording.harness import Actor, Operations, by_application, create_database, drive, exponential
from generators.recording.postgres import HOST, Server, free_port
from generators.recording.programs import run, service
from generators.recording.recorder import Recording
from generators.recording.words import WORDS, phrase

COLLECTIONS = ("notes", "bookmarks", "tasks")
SETTINGS = """
[app:main]
use = egg:kinto
kinto.storage_backend = kinto.core.storage.postgresql
kinto.storage_url = {url}
kinto.permission_backend = kinto.core.permission.postgresql
kinto.permission_url = {url}
kinto.userid_hmac_secret = throwaway
multiauth.policies = basicauth
[server:main]
use = egg:waitress#main
listen = {host}:%(port)s
"""


def record(server: Server, directory: Path) -> Recording:
    create_database(server, "kinto", [])
    settings = directory / "kinto.ini"
    settings.write_text(SETTINGS.format(url=server.url("kinto", "kinto", "postgresql+psycopg2"), host=HOST))
    run(["kinto", "migrate", "--ini", settings], directory)
    with ExitStack() as stack:
        actors = []
        for name in ("ana", "bo"):
            port = free_port()
            stack.enter_context(service(["pserve", settings, f"port={port}"], directory, port, PGAPPNAME=name))
            actors.append(Actor(name, _operations(Browser(port, (name, "throwaway-password")), name)))
        return drive(server, actors, exponential(0.005), goals=320).finish(by_application(server))


def _operations(api: Browser, name: str) -> Operations:
    rng = random.Random(name)
    bucket = f"/buckets/{name}"

    def collection() -> str:
        return f"{bucket}/collections/{rng.choice(COLLECTIONS)}"

    def item() -> str:
        return f"{collection()}/records/{rng.choice(WORDS[:5])}"

    def content() -> dict[str, object]:
        return {"data": {"title": phrase(rng), "rank": rng.randint(1, 9)}}

    def write(method: str, path: str, document: object = None) -> None:
        api.send(method, f"/v1{path}", document)

    def read(path: str, **query: object) -> None:
        api.get(f"/v1{path}", **query)

    def batch() -> None:
        requests = [{"method": "PUT", "path": item(), "body": content()} for _ in range(rng.randint(2, 4))]
        write("POST", "/batch", {"requests": requests})

    write("PUT", bucket)
    for title in COLLECTIONS:
        write("PUT", f"{bucket}/collections/{title}")
        for word in WORDS[:5]:
            write("PUT", f"{bucket}/collections/{title}/records/{word}", content())
    return {
        "get_record": (14, lambda: read(item())),
        "list_records": (10, lambda: read(f"{collection()}/records", _limit=10)),
        "filter_records": (7, lambda: read(f"{collection()}/records", min_rank=rng.randint(1, 9), _sort="-rank")),
        "poll_changes": (9, lambda: read(f"{collection()}/records", _since=rng.randrange(10**12))),
        "count_records": (3, lambda: write("HEAD", f"{collection()}/records")),
        "create_record": (10, lambda: write("POST", f"{collection()}/records", {"data": {"draft": phrase(rng)}})),
        "replace_record": (6, lambda: write("PUT", item(), content())),
        "patch_record": (8, lambda: write("PATCH", item(), content())),
        "share_record": (3, lambda: write("PATCH", item(), {"permissions": {"read": [rng.choice(WORDS)]}})),
        "delete_drafts": (3, lambda: write("DELETE", f"{collection()}/records?has_draft=true")),
        "batch": (3, batch),
        "get_collection": (4, lambda: read(collection())),
        "list_collections": (4, lambda: read(f"{bucket}/collections")),
        "list_buckets": (3, lambda: read("/buckets")),
        "set_group": (3, lambda: write("PUT", f"{bucket}/groups/editors", {"data": {"members": rng.sample(WORDS, 2)}})),
    }
