"""Gitea: one server with a pool, its pages and its API, in quick succession."""

import os
import random
import re
import shutil
from pathlib import Path

from generators.recording.browser import Browser
from generators.recording.harness import Actor, Operations, create_database, drive, log_normal
from generators.recording.postgres import HOST, Server, free_port
from generators.recording.programs import run, service
from generators.recording.recorder import Recording
from generators.recording.words import WORDS, phrase

LOGIN = ("ana", "throwaway-password")
REPOSITORIES = ("orchard", "harbour", "meadow")
ISSUES_EACH = 6
SETTINGS = """
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = postgres
HOST = {host}:{database_port}
NAME = gitea
USER = gitea
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[ui.notification]
EVENT_SOURCE_UPDATE_TIME = -1
"""


def record(server: Server, directory: Path) -> Recording:
    create_database(server, "gitea", [])
    port = free_port()
    settings = directory / "app.ini"
    settings.write_text(SETTINGS.format(host=HOST, port=port, database_port=server.port))
    gitea = [
        "env",
        f"HOME={directory}",
        "USER=gitea",
        "gitea",
        "--work-path",
        str(directory),
        "--config",
        str(settings),
    ]
    if os.geteuid() == 0:  # Gitea refuses to run as root.
        for path in (directory, settings):
            shutil.chown(path, "nobody")
        gitea = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *gitea]
    run([*gitea, "migrate"], directory)
    account = ["--username", LOGIN[0], "--password", LOGIN[1], "--email", "ana@example.com"]
    run([*gitea, "admin", "user", "create", *account], directory)
    with service([*gitea, "web"], directory, port):
        operations = _operations(port)
        # Creating issues queues background work, which must be over before any goal begins.
        run([*gitea, "manager", "flush-queues"], directory)
        return drive(server, [Actor("gitea", operations)], log_normal(0.03), goals=300).finish()


def _operations(port: int) -> Operations:
    rng = random.Random(0)
    browser, api = Browser(port), Browser(port, LOGIN)
    token = re.findall(r'name="_csrf" value="([^"]+)"', browser.get("/user/login"))[0]
    browser.submit("/user/login", {"_csrf": token, "user_name": LOGIN[0], "password": LOGIN[1]})
    for name in REPOSITORIES:
        api.send("POST", "/api/v1/user/repos", {"name": name})
        for _ in range(ISSUES_EACH):
            api.send("POST", f"/api/v1/repos/ana/{name}/issues", {"title": phrase(rng), "body": phrase(rng, 10)})

    def repository() -> str:
        return f"/ana/{rng.choice(REPOSITORIES)}"

    def issue() -> str:
        return f"{repository()}/issues/{rng.randint(1, ISSUES_EACH)}"

    def create(things: str, **fields: object) -> None:
        api.send("POST", f"/api/v1/repos{repository()}/{things}", fields)

    return {
        "dashboard": (2, lambda: browser.get("/")),
        "explore": (6, lambda: browser.get("/explore/repos", q=rng.choice("ador"))),
        "profile": (4, lambda: browser.get("/ana")),
        "issue_list": (3, lambda: browser.get(f"{repository()}/issues")),
        "issue": (3, lambda: browser.get(issue())),
        "milestones": (3, lambda: browser.get(f"{repository()}/milestones")),
        "notifications": (5, lambda: browser.get("/notifications")),
        "settings": (4, lambda: browser.get("/user/settings")),
        "api_user": (8, lambda: api.get("/api/v1/user")),
        "api_find_users": (4, lambda: api.get("/api/v1/users/search", q=rng.choice("abn"))),
        "api_repository": (6, lambda: api.get(f"/api/v1/repos{repository()}")),
        "api_issue": (7, lambda: api.get(f"/api/v1/repos{issue()}")),
        "api_issues": (4, lambda: api.get(f"/api/v1/repos{repository()}/issues", q=rng.choice(WORDS), limit=3)),
        "api_comments": (5, lambda: api.get(f"/api/v1/repos{issue()}/comments")),
        "api_labels": (6, lambda: api.get(f"/api/v1/repos{repository()}/labels")),
        "create_label": (4, lambda: create("labels", name=phrase(rng, 2), color=f"#{rng.getrandbits(24):06x}")),
        "create_milestone": (3, lambda: create("milestones", title=phrase(rng))),
        "react": (4, lambda: api.send("POST", f"/api/v1/repos{issue()}/reactions", {"content": "heart"})),
        "star": (5, lambda: api.send(rng.choice(["PUT", "DELETE"]), f"/api/v1/user/starred{repository()}")),
        "set_topics": (
            3,
            lambda: api.send("PUT", f"/api/v1/repos{repository()}/topics", {"topics": rng.sample(WORDS, 2)}),
        ),
    }
