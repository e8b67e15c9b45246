"""MediaWiki: one web server, which opens a new connection for every request."""

import json
import os
import random
from pathlib import Path

from generators.recording.browser import Browser
from generators.recording.harness import Actor, Operations, create_database, drive, log_normal
from generators.recording.postgres import HOST, Server, free_port
from generators.recording.programs import run, service
from generators.recording.recorder import Recording
from generators.recording.words import WORDS, phrase

HOME = Path(os.environ.get("MEDIAWIKI_HOME", "/usr/share/mediawiki"))
# With caches in the database, as installed, most statements would be cache look-ups.
SETTINGS = """
$wgPingback = false;
$wgOverrideHostname = 'wiki';
$wgJobRunRate = 0;
$wgRateLimits = [];
$wgCacheDirectory = __DIR__ . '/cache';
$wgMainCacheType = $wgMessageCacheType = $wgSessionCacheType = CACHE_ACCEL;
"""


def record(server: Server, directory: Path) -> Recording:
    create_database(server, "wiki", [])
    port = free_port()
    settings = directory / "LocalSettings.php"
    options = {
        **{"dbtype": "postgres", "dbserver": HOST, "dbport": server.port, "dbname": "wiki", "dbuser": "wiki"},
        **{"dbpass": "unused", "pass": "throwaway-password", "confpath": directory, "skins": "Vector"},
        **{"server": f"http://{HOST}:{port}", "scriptpath": ""},
    }
    install = ["php", "maintenance/install.php", *(f"--{name}={value}" for name, value in options.items())]
    run([*install, "Orchard", "Admin"], HOME, MW_CONFIG_FILE=str(settings))
    settings.write_text(settings.read_text() + SETTINGS)
    with service(["php", "-S", f"{HOST}:{port}"], HOME, port, MW_CONFIG_FILE=str(settings)):
        return drive(server, [Actor("wiki", _operations(Browser(port)))], log_normal(0.25), goals=205).finish()


def _operations(browser: Browser) -> Operations:
    rng = random.Random(0)

    def page() -> str:
        return rng.choice(WORDS).capitalize()

    def index(title: str, **query: object) -> None:
        browser.get("/index.php", title=title, **query)

    def api(action: str = "query", **query: object) -> None:
        browser.get("/api.php", action=action, format="json", **query)

    def edit(title: str) -> None:
        text = f"{phrase(rng, 12)} [[{page()}]] [[Search]] [[Category:{rng.choice(['Guides', 'Plans'])}]]"
        form = {"action": "edit", "format": "json", "title": title, "text": text, "token": "+\\"}
        if error := json.loads(browser.submit("/api.php", form)).get("error"):
            raise RuntimeError(error)

    for word in WORDS:
        edit(word)
    return {
        "view": (14, lambda: index(page())),
        "history": (4, lambda: index(page(), action="history")),
        "raw": (6, lambda: index(page(), action="raw")),
        "edit_form": (3, lambda: index(page(), action="edit")),
        "edit": (2, lambda: edit(page())),
        "category": (3, lambda: index("Category:Guides")),
        "links_here": (3, lambda: index("Special:WhatLinksHere/Search")),
        "all_pages": (3, lambda: index("Special:AllPages")),
        "random": (4, lambda: index("Special:Random")),
        "suggest": (12, lambda: api("opensearch", search=page()[:2])),
        "search": (4, lambda: api(list="search", srsearch=page(), srwhat="text", srlimit=3)),
        "page_info": (7, lambda: api(prop="info|links|categories", titles=f"{page()}|{page()}")),
        "revisions": (6, lambda: api(prop="revisions", titles=page(), rvlimit=5)),
        "recent_changes": (5, lambda: api(list="recentchanges", rclimit=rng.randint(5, 20))),
        "backlinks": (4, lambda: api(list="backlinks", bltitle=page())),
        "parse": (3, lambda: api("parse", page=page())),
        "statistics": (2, lambda: api(meta="siteinfo", siprop="statistics")),
    }
