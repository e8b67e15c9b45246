"""WordPress on MariaDB: five PHP workers serve visitors and editors."""

import json
import os
import random
import shutil
from functools import partial
from pathlib import Path

from generators.recording import mariadb
from generators.recording.browser import Browser
from generators.recording.harness import Actor, Operations, exponential
from generators.recording.postgres import HOST, free_port
from generators.recording.programs import WORKERS, service
from generators.recording.recorder import Recording
from generators.recording.tags import drive_tagged
from generators.recording.words import WORDS, phrase

HOME = Path(os.environ.get("WORDPRESS_HOME", "/usr/share/wordpress"))
CLIENTS, ACCOUNTS = 6, 48
PASSWORD = "throwaway-password"
Ids = dict[str, list[int]]


class Editor(Browser):
    """A signed-in account, which can also call the REST API."""

    def __init__(self, port: int, name: str) -> None:
        super().__init__(port)
        _log_in(self, name)
        self._nonce = self.get("/wp-admin/admin-ajax.php", action="rest-nonce")

    def read(self, route: str, **query: object) -> None:
        self.get("/", rest_route=f"/wp/v2/{route}", _wpnonce=self._nonce, **query)

    def write(self, route: str, **fields: object) -> int:
        return int(json.loads(self.send("POST", f"/?rest_route=/wp/v2/{route}&_wpnonce={self._nonce}", fields))["id"])


def record(directory: Path, *, persistent: bool) -> dict[str, Recording]:
    site = shutil.copytree(HOME, directory / "site", ignore=shutil.ignore_patterns(".htaccess"))
    shutil.copy(WORKERS / "wp-config.php", site)
    if persistent:
        shutil.copy(WORKERS / "wp-persistent.php", site / "wp-content/db.php")
    port = free_port()
    with mariadb.temporary_server("blog", "blog", "") as server:
        # The process that forks the workers serves requests too.
        settings = {"BLOG_DATABASE": f"{HOST}:{server.port}", "PHP_CLI_SERVER_WORKERS": "4"}
        with service(["php", "-S", f"{HOST}:{port}"], site, port, **settings):
            ids = _install(port)
            clients = [Actor(f"client{number}", _operations(port, ids, number)) for number in range(CLIENTS)]
            logs = {kind: server.log(kind) for kind in ("slow", "general")}
            return drive_tagged(logs, server.user, clients, exponential(0.04), requests=320)


def _log_in(browser: Browser, name: str) -> None:
    browser.submit("/wp-login.php", {"log": name, "pwd": PASSWORD})


def _install(port: int) -> Ids:
    rng = random.Random(0)
    form = {"weblog_title": "Orchard", "user_name": "admin", "admin_email": "admin@example.com"}
    Browser(port).submit(
        "/wp-admin/install.php?step=2", form | {"admin_password": PASSWORD, "admin_password2": PASSWORD}
    )
    write = Editor(port, "admin").write
    names = [f"editor{number}" for number in range(ACCOUNTS)]
    ids = {
        "users": [
            write("users", username=name, email=f"{name}@example.com", password=PASSWORD, roles=["editor"])
            for name in names
        ],
        "categories": [write("categories", name=word.capitalize()) for word in WORDS[:10]],
        "tags": [write("tags", name=f"{word} {aspect}") for word in WORDS for aspect in ("tips", "news")],
    }
    for route, count in (("pages", 15), ("posts", 200)):
        dates = [f"2022-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T09:00:00" for _ in range(count)]
        ids[route] = [write(route, **_post(rng, ids), date=date, author=rng.choice(ids["users"])) for date in dates]
    ids["comments"] = [
        write("comments", post=rng.choice(ids["posts"]), author=rng.choice(ids["users"]), content=phrase(rng, 10))
        for _ in range(300)
    ]
    return ids


def _post(rng: random.Random, ids: Ids) -> dict[str, object]:
    terms = {"categories": rng.sample(ids["categories"], 1), "tags": rng.sample(ids["tags"], rng.randint(0, 3))}
    return {"title": phrase(rng, 4), "content": phrase(rng, 20), "status": "publish", **terms}


def _operations(port: int, ids: Ids, client: int) -> Operations:
    rng = random.Random(client + 1)
    editors = [Editor(port, f"editor{number}") for number in range(client, ACCOUNTS, CLIENTS)]
    editor = partial(rng.choice, editors)

    def some(route: str) -> int:
        return rng.choice(ids[route])

    def visit(**query: object) -> None:
        (editor() if rng.random() < 0.3 else Browser(port)).get("/", **query)

    def comment() -> None:
        editor().submit("/wp-comments-post.php", {"comment_post_ID": some("posts"), "comment": phrase(rng, 10)})

    return {
        "home": (8, lambda: visit(paged=rng.randint(2, 9))),
        "post": (16, lambda: visit(p=some("posts"))),
        "page": (4, lambda: visit(page_id=some("pages"))),
        "category": (5, lambda: visit(cat=some("categories"))),
        "author": (3, lambda: visit(author=some("users"))),
        "month": (2, lambda: visit(m=f"2022{rng.randint(1, 12):02}")),
        "search": (5, lambda: visit(s=phrase(rng, 2))),
        "feed": (3, lambda: visit(feed="rss2")),
        "sitemap": (2, lambda: visit(**{"sitemap": "posts", "sitemap-subtype": "page", "paged": 1})),
        "log_in": (3, lambda: _log_in(Browser(port), f"editor{rng.randrange(ACCOUNTS)}")),
        "comment": (5, comment),
        "admin_posts": (2, lambda: editor().get("/wp-admin/edit.php", cat=some("categories"))),
        "admin_profile": (2, lambda: editor().get("/wp-admin/profile.php")),
        "suggest_tags": (4, lambda: editor().read("tags", search=rng.choice(WORDS)[:3])),
        "api_posts": (4, lambda: editor().read("posts", tags=some("tags"), per_page=5)),
        "api_post": (6, lambda: editor().read(f"posts/{some('posts')}")),
        "api_comments": (5, lambda: editor().read("comments", post=some("posts"))),
        "api_me": (4, lambda: editor().read("users/me")),
        "publish": (2, lambda: editor().write("posts", **_post(rng, ids))),
        "edit_post": (3, lambda: editor().write(f"posts/{some('posts')}", content=phrase(rng, 20))),
        "edit_comment": (2, lambda: editor().write(f"comments/{some('comments')}", content=phrase(rng, 10))),
        "edit_profile": (2, lambda: editor().write("users/me", description=phrase(rng, 6))),
    }
