"""Directus on PostgreSQL: one Node.js process with a pool serves a help desk's tickets."""

import json
import os
import random
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from generators.recording.browser import Browser
from generators.recording.harness import Actor, Operations, create_database, exponential
from generators.recording.pgbouncer import pooler
from generators.recording.postgres import HOST, free_port, temporary_server
from generators.recording.programs import WORKERS, run, service
from generators.recording.recorder import Recording
from generators.recording.tags import drive_tagged
from generators.recording.words import WORDS, phrase

CLIENTS, ACCOUNTS = 8, 56
ROWS = {"projects": 25, "labels": len(WORDS), "tickets": 400, "replies": 800}
PASSWORD = "throwaway-password"
STATUSES = ("open", "waiting", "closed")
SETTINGS = {
    **{"HOST": HOST, "DB_CLIENT": "pg", "DB_HOST": HOST, "DB_DATABASE": "desk", "DB_USER": "desk"},
    **{"SECRET": "throwaway", "ADMIN_EMAIL": "admin@example.com", "ADMIN_PASSWORD": PASSWORD, "LOG_LEVEL": "warn"},
    **{"TELEMETRY": "false", "SERVE_APP": "false", "PRESSURE_LIMITER_ENABLED": "false", "EMAIL_VERIFY_SETUP": "false"},
    **{"HASH_MEMORY_COST": "1024", "LOGIN_STALL_TIME": "0"},
}
# Each collection's fields besides `id`, with their types. A reference gives the collection that it points to instead.
FIELDS = {
    "projects": {"name": "string", "lead": "directus_users"},
    "labels": {"name": "string"},
    "tickets": {"title": "string", "status": "string", "project": "projects", "assignee": "directus_users"},
    "replies": {"body": "text", "ticket": "tickets", "author": "directus_users"},
    "ticket_labels": {"ticket": "tickets", "label": "labels"},
}
KEY_TYPES = {"directus_users": "uuid"} | dict.fromkeys(FIELDS, "integer")


def record(directory: Path, *, bouncer: bool) -> dict[str, Recording]:
    # The `directus` command is this script after a check for updates.
    script = Path(os.environ["NODE_PATH"], "@directus/api/dist/cli/run.js")
    port = free_port()
    with temporary_server() as server:
        create_database(server, "desk", [])
        with pooler(server, "desk", directory) if bouncer else nullcontext(server.port) as database_port:
            settings = SETTINGS | {"PORT": str(port), "DB_PORT": str(database_port)}
            (directory / "package.json").write_text("{}")
            run(["node", script, "bootstrap"], directory, **settings)
            with service(["node", "-r", WORKERS / "tag_pg.cjs", script, "start"], directory, port, **settings):
                admin = _log_in(port, "admin")
                _create_collections(admin)
                users = _create_accounts(admin)
                _fill(admin, users)
                clients = [Actor(f"client{number}", _operations(port, users, number)) for number in range(CLIENTS)]
                return drive_tagged({"postgresql": server.log}, "desk", clients, exponential(0.02), requests=1400)


def _log_in(port: int, name: str) -> Browser:
    browser = Browser(port)
    browser.send("POST", "/auth/login", {"email": f"{name}@example.com", "password": PASSWORD, "mode": "session"})
    return browser


def _create(browser: Browser, path: str, document: object) -> Any:
    return json.loads(browser.send("POST", path, document))["data"]


def _create_collections(admin: Browser) -> None:
    key = {"field": "id", "type": "integer", "schema": {"is_primary_key": True, "has_auto_increment": True}}
    for name, types in FIELDS.items():
        fields = [{"field": field, "type": KEY_TYPES.get(kind, kind), "meta": {}} for field, kind in types.items()]
        _create(admin, "/collections", {"collection": name, "schema": {}, "meta": {}, "fields": [key, *fields]})
        for field, parent in types.items():
            if parent in KEY_TYPES:
                meta = {}
                if parent in FIELDS:  # the parent lists its children, in a field named after their collection
                    _create(admin, f"/fields/{parent}", {"field": name, "type": "alias", "meta": {"special": ["o2m"]}})
                    meta = {"one_field": name}
                relation = {"collection": name, "field": field, "related_collection": parent, "meta": meta}
                _create(admin, "/relations", relation | {"schema": {"on_delete": "CASCADE"}})


def _create_accounts(admin: Browser) -> list[str]:
    allowed = [
        (name, action) for name in [*FIELDS, "directus_presets"] for action in ("create", "read", "update", "delete")
    ]
    allowed += [("directus_users", "read"), ("directus_users", "update"), ("directus_revisions", "read")]
    permissions = [{"collection": name, "action": action, "fields": ["*"]} for name, action in allowed]
    policy = _create(admin, "/policies", {"name": "Agents", "app_access": True, "permissions": permissions})
    role = _create(admin, "/roles", {"name": "Agent", "policies": [{"policy": policy["id"]}]})
    accounts = [
        {"email": f"agent{number}@example.com", "password": PASSWORD, "role": role["id"]} for number in range(ACCOUNTS)
    ]
    return [user["id"] for user in _create(admin, "/users", accounts)]


def _fill(admin: Browser, users: list[str]) -> None:
    rng = random.Random(0)
    _create(
        admin, "/items/projects", [{"name": phrase(rng, 2), "lead": rng.choice(users)} for _ in range(ROWS["projects"])]
    )
    _create(admin, "/items/labels", [{"name": word} for word in WORDS])
    _create(admin, "/items/tickets", [_ticket(rng, users) for _ in range(ROWS["tickets"])])
    _create(admin, "/items/replies", [_reply(rng, users) for _ in range(ROWS["replies"])])


def _some(rng: random.Random, collection: str) -> int:
    return rng.randint(1, ROWS[collection])


def _ticket(rng: random.Random, users: list[str]) -> dict[str, object]:
    labels = [{"label": _some(rng, "labels")} for _ in range(rng.randint(0, 2))]
    links = {"project": _some(rng, "projects"), "assignee": rng.choice(users), "ticket_labels": labels}
    return {"title": phrase(rng, 4), "status": rng.choice(STATUSES), **links}


def _reply(rng: random.Random, users: list[str]) -> dict[str, object]:
    return {"body": phrase(rng, 8), "ticket": _some(rng, "tickets"), "author": rng.choice(users)}


def _operations(port: int, users: list[str], client: int) -> Operations:
    rng = random.Random(client + 1)
    agent = partial(rng.choice, [_log_in(port, f"agent{number}") for number in range(client, ACCOUNTS, CLIENTS)])
    some = partial(_some, rng)
    # Clients delete different replies, and none twice.
    spare_replies = list(range(client + 1, ROWS["replies"], CLIENTS))
    rng.shuffle(spare_replies)

    def read(path: str, where: object = None, **query: object) -> None:
        agent().get(path, **query, **({"filter": json.dumps(where)} if where else {}))

    def write(method: str, path: str, document: object = None) -> None:
        agent().send(method, path, document)

    def ticket() -> str:
        return f"/items/tickets/{some('tickets')}"

    def overview() -> None:
        project = f"projects_by_id(id: {some('projects')}) {{ name lead {{ email }} }}"
        tickets = f"tickets(limit: 5, page: {rng.randint(1, 40)}) {{ title project {{ name }} }}"
        write("POST", "/graphql", {"query": f"{{ {project} {tickets} replies_aggregated {{ count {{ id }} }} }}"})

    def close_several() -> None:
        keys = rng.sample(range(1, ROWS["tickets"] + 1), rng.randint(2, 4))
        write("PATCH", "/items/tickets", {"keys": keys, "data": {"status": "closed"}})

    return {
        "ticket": (
            14,
            lambda: read(ticket(), fields="*,project.name,replies.*,replies.author.email,ticket_labels.label.name"),
        ),
        "tickets": (9, lambda: read("/items/tickets", {"project": some("projects")}, limit=10, meta="*")),
        "my_tickets": (7, lambda: read("/items/tickets", {"assignee": "$CURRENT_USER"}, fields="title,project.name")),
        "labelled": (
            4,
            lambda: read("/items/tickets", {"ticket_labels": {"label": some("labels")}}, fields="id,title"),
        ),
        "search": (5, lambda: read("/items/replies", search=phrase(rng, 2), fields="body,ticket.title", limit=5)),
        "project": (5, lambda: read(f"/items/projects/{some('projects')}", fields="name,lead.email,tickets.title")),
        "labels": (4, lambda: read("/items/labels", fields="id,name", sort="name")),
        "statistics": (
            4,
            lambda: read(
                "/items/tickets", {"project": some("projects")}, groupBy="status", aggregate='{"count": "id"}'
            ),
        ),
        "history": (
            3,
            lambda: read("/revisions", {"collection": "tickets", "item": str(some("tickets"))}, fields="delta"),
        ),
        "me": (6, lambda: read("/users/me", fields="email,role.name")),
        "notifications": (5, lambda: read("/notifications", {"status": "inbox"})),
        "overview": (4, overview),
        "log_in": (2, lambda: _log_in(port, f"agent{rng.randrange(ACCOUNTS)}")),
        "track_page": (5, lambda: write("PATCH", "/users/me/track/page", {"last_page": ticket()})),
        "bookmark": (2, lambda: write("POST", "/presets", {"collection": "tickets", "search": rng.choice(WORDS)})),
        "open_ticket": (4, lambda: write("POST", "/items/tickets", _ticket(rng, users))),
        "assign": (5, lambda: write("PATCH", ticket(), {"assignee": rng.choice(users)})),
        "close_several": (2, close_several),
        "reply": (6, lambda: write("POST", "/items/replies", _reply(rng, users))),
        "delete_reply": (2, lambda: write("DELETE", f"/items/replies/{spare_replies.pop()}")),
    }
