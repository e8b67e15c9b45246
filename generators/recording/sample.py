"""The demo log: a web shop, a reporting job and an analyst, on two databases, with real pauses."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psycopg
from sqlalchemy import Engine, create_engine, select
from sqlalchemy.orm import Session

from generators.recording.postgres import Server
from generators.recording.recorder import Recorder, Recording
from generators.recording.sample_models import Order, Product

Connection = psycopg.Connection[tuple[object, ...]]

# The labels of a goal's statements after its Initial.
ROLES = {
    "order_history": ["Subgoal", *["Recursion"] * 5, "Subgoal"],
    "breadcrumbs": ["Subgoal", *["Recursion"] * 3, "Subgoal"],
    "cancel_order": ["Subgoal"] * 3,
    "unpaid_by_customer": ["Subgoal"] * 2,
    "low_stock": ["Union"] * 3,
    "mailing_list": ["Union"],
    "cancellations": ["Subgoal"] * 3,
    "payment_methods": ["Subgoal"] * 2,
}

_CANCELLED = "FROM orders WHERE status = 'cancelled'"
CANCELLATIONS = (
    (0, f"SELECT * {_CANCELLED} LIMIT 10"),
    (11, f"SELECT channel, count(*) {_CANCELLED} GROUP BY 1"),
    (16, f"SELECT channel, count(*) {_CANCELLED} AND total > 100 GROUP BY 1"),
    (8, f"SELECT channel, count(*), avg(total) {_CANCELLED} AND total > 100 GROUP BY 1"),
)
PAYMENT_METHODS = (
    (0, "SELECT DISTINCT method FROM payments"),
    (13, "SELECT method, sum(amount) FROM payments GROUP BY 1"),
    (9, "SELECT method, sum(amount) FROM payments WHERE NOT refunded GROUP BY 1"),
)


@dataclass(frozen=True)
class Goal:
    pause: float
    kind: str
    action: Callable[[], object]


def record(server: Server) -> Recording:
    server.execute(Path(__file__).with_name("sample.sql").read_text())
    with ExitStack() as stack:
        shop, billing = (
            stack.enter_context(psycopg.connect(server.url("reports", database), autocommit=True))
            for database in ("shop", "billing")
        )
        engine = create_engine(server.url("webapp", "shop", "postgresql+psycopg"))
        stack.callback(engine.dispose)
        engine.connect().close()  # The first connection probes the server, which is set-up.
        scripts = {
            "reports": [
                Goal(0, "unpaid_by_customer", partial(_unpaid_by_customer, shop, billing)),
                Goal(60, "low_stock", partial(_low_stock, shop)),
                Goal(60, "mailing_list", partial(_mailing_list, shop, billing)),
            ],
            "webapp": [
                Goal(4, "order_history", partial(_order_history, engine)),
                Goal(23, "breadcrumbs", partial(_breadcrumbs, engine)),
                Goal(48, "cancel_order", partial(_cancel_order, engine)),
            ],
            "dana": [
                Goal(9, "cancellations", partial(_type, server, "shop", CANCELLATIONS)),
                Goal(95, "payment_methods", partial(_type, server, "billing", PAYMENT_METHODS)),
            ],
        }
        recorder = Recorder(server)
        with ThreadPoolExecutor(len(scripts)) as pool:
            list(pool.map(partial(_play, recorder), scripts, scripts.values()))
        return recorder.finish()


def labels(recording: Recording) -> list[str]:
    remaining = {kind: ["Initial", *roles] for kind, roles in ROLES.items()}
    found = [remaining[truth.kind].pop(0) for truth in recording.truth]
    if any(remaining.values()):
        raise RuntimeError(f"the clients sent fewer statements than the script has labels: {remaining}")
    return found


def _play(recorder: Recorder, user: str, goals: list[Goal]) -> None:
    for goal in goals:
        time.sleep(goal.pause)
        recorder.begin(user, goal.kind)
        goal.action()


def _unpaid_by_customer(shop: Connection, billing: Connection) -> list[tuple[object, ...]]:
    customers = shop.execute("SELECT id, name FROM customers WHERE tier = %s", ["gold"])
    names = {row[0]: row[1] for row in customers}
    invoices = billing.execute(
        "SELECT id, customer_id, amount FROM invoices WHERE customer_id IN (%s, %s, %s)", list(names)
    ).fetchall()
    payments = billing.execute(
        "SELECT invoice_id FROM payments WHERE invoice_id = ANY(%s)", [[invoice for invoice, _, _ in invoices]]
    ).fetchall()
    return [(names[customer], amount) for invoice, customer, amount in invoices if (invoice,) not in payments]


def _low_stock(shop: Connection) -> list[tuple[object, ...]]:
    query = "SELECT product_id, quantity FROM stock WHERE region = %s AND quantity < 5"
    return [row for region in ("north", "south", "east", "west") for row in shop.execute(query, [region])]


def _mailing_list(shop: Connection, billing: Connection) -> set[tuple[object, ...]]:
    return {row for database in (shop, billing) for row in database.execute("SELECT name, email FROM contacts")}


def _order_history(engine: Engine) -> list[int]:
    with Session(engine) as session:
        return [len(order.items) for order in session.scalars(select(Order).where(Order.customer_id == 17))]


def _breadcrumbs(engine: Engine) -> list[str]:
    with Session(engine) as session:
        trail = [session.get_one(Product, 12).category]
        while parent := trail[-1].parent:
            trail.append(parent)
        return [category.name for category in trail]


def _cancel_order(engine: Engine) -> None:
    with Session(engine) as session, session.begin():
        session.get_one(Order, 143).status = "cancelled"


def _type(server: Server, database: str, queries: tuple[tuple[int, str], ...]) -> None:
    script = "".join(f"\\! sleep {pause}\n{query};\n" for pause, query in queries)
    server.execute(script, "dana", database)
