"""The people behind an application's clients: their sessions and logins."""

from dataclasses import dataclass, field
from random import Random

from generators.applications.entities import Entity, token
from generators.applications.routines import Author, Routine
from generators.chance import log_uniform


@dataclass
class Visitor:
    user: int
    session_key: str
    must_log_in: bool
    handler: int = 0
    subject: int = 1
    rows: dict[Entity, int] = field(default_factory=dict)  # those that the last request met


class Accounts:
    """How an application knows who asks. `check` opens its requests, and is empty if it keeps no sessions."""

    def __init__(self, rng: Random, author: Author) -> None:
        self._rng = rng
        first = rng.choice((1, rng.randrange(10_000)))
        self._users = range(first, first + rng.choice((5, 30, 300, 5000)))
        self._stay = rng.choice((1, 3, 8, 8, 30, 1000))  # the mean number of requests in a visit
        has_sessions = rng.random() < 0.55
        self._logins = rng.choice((0, 0.3, 1, 1)) * has_sessions  # the share of visits that begin with one
        self.hashing = log_uniform(rng, 20, 400) * (rng.random() < 0.7)
        users = rng.choice(("users", "members", "logins", "people"))
        sessions, key = rng.choice((("sessions", "session_key"), ("web_sessions", "sid"), ("tickets_issued", "code")))
        account = Entity("user", users, "id", [], None, author.sources[0], self._users, 0, False)
        checks = [
            f"SELECT user_id, expires_at FROM {sessions} WHERE {key} = '{{key}}'",
            f"SELECT id, email, role FROM {users} WHERE id = {{user}}",
            f"UPDATE {sessions} SET seen_at = now() WHERE {key} = '{{key}}'",
        ]
        self.check: list[Routine] = [author.fixed(account, checks[: rng.choice((1, 2, 2, 2, 3))])] * has_sessions
        self.account = account
        self.find = author.fixed(account, [f"SELECT id, digest FROM {users} WHERE email = 'u{{user}}@example.org'"])
        admission = [
            f"INSERT INTO {sessions} ({key}, user_id) VALUES ('{{key}}', {{user}})",
            f"UPDATE {users} SET last_seen = now() WHERE id = {{user}}",
        ]
        self.admit = author.fixed(account, admission[: rng.randint(1, 2)])

    def next_visitor(self, last: Visitor | None) -> Visitor:
        """Give who sends a client's next request. Whoever has just logged in stays."""
        rng = self._rng
        if last and (last.must_log_in or rng.random() > 1 / self._stay):
            last.must_log_in = False
            return last
        user, logs_in = rng.choice(self._users), rng.random() < self._logins
        return Visitor(user, token(user, rng.getrandbits(30) if logs_in else 0), logs_in)
