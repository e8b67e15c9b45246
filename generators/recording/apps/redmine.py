"""Redmine at a human pace: four people, each with a web server and a database user of their own."""

import os
import random
import re
from contextlib import ExitStack
from pathlib import Path

from generators.recording.browser import Browser
from generators.recording.harness import Actor, Operations, create_database, drive, human
from generators.recording.postgres import HOST, Server, free_port
from generators.recording.programs import run, service
from generators.recording.recorder import Recording
from generators.recording.words import WORDS, phrase

HOME = Path(os.environ.get("REDMINE_HOME", "/usr/share/redmine"))
PEOPLE = ("ana", "bo", "chidi", "dagny")
PASSWORD = "throwaway-password"
ISSUES = 20
# Mail jobs would query from a background thread, after the request that caused them.
SEED = f"""
Setting.notified_events = []
Setting.rest_api_enabled = '1'
Redmine::DefaultData::Loader.load('en')
project = Project.create!(name: 'Orchard', identifier: 'orchard')
%w[{" ".join(PEOPLE)}].each do |name|
  user = User.new(firstname: name, lastname: 'Doe', mail: "#{{name}}@example.com")
  user.update!(login: name, password: '{PASSWORD}')
  Member.create!(project: project, user: user, roles: [Role.givable.first])
end
{ISSUES}.times do |n|
  Issue.create!(project: project, tracker: Tracker.first, author: User.last, subject: %w[{" ".join(WORDS)}][n])
end
"""


def record(server: Server, directory: Path) -> Recording:
    create_database(server, "redmine", PEOPLE)
    # Redmine's bundle has no web server.
    webrick = Path(run(["gem", "which", "webrick"], directory).strip()).parent

    def environment(user: str) -> dict[str, str]:
        return {
            "DATABASE_URL": server.url(user, "redmine"),
            "RAILS_ENV": "production",
            "RUBYLIB": str(webrick),
            "SECRET_KEY_BASE": "throwaway",
            "SCHEMA": str(directory / "schema.rb"),
        }

    run(["bin/rails", "db:migrate"], HOME, **environment("redmine"))
    run(["bin/rails", "runner", SEED], HOME, **environment("redmine"))
    with ExitStack() as stack:
        actors = []
        for person in PEOPLE:
            port = free_port()
            command = ["bin/rails", "server", "-u", "webrick", "-b", HOST, "-p", str(port), "-P", f"{directory}/{port}"]
            stack.enter_context(service(command, HOME, port, **environment(person)))
            actors.append(Actor(person, _operations(port, person)))
        return drive(server, actors, human, goals=208).finish()


def _operations(port: int, person: str) -> Operations:
    rng = random.Random(person)
    browser, api = Browser(port), Browser(port, (person, PASSWORD))
    token = re.findall(r'name="authenticity_token" value="([^"]+)"', browser.get("/login"))[0]
    browser.submit("/login", {"authenticity_token": token, "username": person, "password": PASSWORD})

    def issue() -> int:
        return rng.randint(1, ISSUES)

    def write(method: str, path: str, name: str, **fields: object) -> None:
        api.send(method, f"{path}.json", {name: fields})

    project = "/projects/orchard"
    return {
        "home": (8, lambda: browser.get("/")),
        "projects": (5, lambda: browser.get("/projects")),
        "overview": (3, lambda: browser.get(project)),
        "issue_list": (3, lambda: browser.get(f"{project}/issues", set_filter=1, subject=f"~{rng.choice(WORDS)}")),
        "issue": (3, lambda: browser.get(f"/issues/{issue()}")),
        "autocomplete": (12, lambda: browser.get("/issues/auto_complete", q=rng.choice(WORDS)[:3])),
        "search": (4, lambda: browser.get("/search", q=rng.choice(WORDS), issues=1)),
        "news": (5, lambda: browser.get(f"{project}/news")),
        "documents": (4, lambda: browser.get(f"{project}/documents")),
        "roadmap": (3, lambda: browser.get(f"{project}/roadmap")),
        "account": (5, lambda: browser.get("/my/account")),
        "api_issue": (6, lambda: api.get(f"/issues/{issue()}.json")),
        "api_members": (5, lambda: api.get(f"{project}/memberships.json")),
        "api_relations": (5, lambda: api.get(f"/issues/{issue()}/relations.json")),
        "api_statuses": (5, lambda: api.get("/issue_statuses.json")),
        "comment": (3, lambda: write("PUT", f"/issues/{issue()}", "issue", notes=phrase(rng, 8))),
        "create_issue": (2, lambda: write("POST", f"{project}/issues", "issue", subject=phrase(rng))),
        "log_time": (4, lambda: write("POST", "/time_entries", "time_entry", issue_id=issue(), hours=2, activity_id=8)),
        "post_news": (3, lambda: write("POST", f"{project}/news", "news", title=phrase(rng), description=phrase(rng))),
    }
