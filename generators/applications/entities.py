"""An application's tables, and the ids that a request comes to know."""

from dataclasses import dataclass, field
from random import Random

_NAMES = """account address album article booking branch campaign channel comment contract course coupon device
document event folder invoice job lesson message note offer page plan post profile project rating report room route
shipment shop station survey task team ticket topic vehicle venue visit"""
_FIELDS = """name title status kind created_at updated_at amount score position label body city price size owner state
priority version slug total colour region level weight"""


@dataclass(eq=False)
class Entity:
    name: str
    table: str
    key: str
    fields: list[str]
    parent: "Entity | None"
    source: str
    numbers: range  # of its rows
    salt: int  # 0 where rows that belong together have one number in all tables
    has_text_keys: bool
    inserted: int = 0

    def row_for(self, number: int) -> int:
        """Give the row that belongs to a row of another table: always the same one."""
        return self.numbers[(hash((number, self.salt)) if self.salt else number - 1) % len(self.numbers)]

    def new_row(self) -> int:
        self.inserted += 1
        return self.numbers[-1] + self.inserted

    def id(self, number: int) -> int | str:
        return token(number, self.salt) if self.has_text_keys else number

    def answer(self, number: int, parent_row: int | None = None) -> dict[str, int | str]:
        """Give the keys in a row."""
        keys = {self.key: self.id(number)}
        if self.parent:
            keys[f"{self.parent.name}_id"] = self.parent.id(parent_row or self.parent.row_for(number))
        return keys


@dataclass
class Request:
    """What one request knows: who asks, what about, and the rows that it has met."""

    rng: Random
    user: int
    session_key: str
    subject: int
    rows: dict[Entity, int] = field(default_factory=dict)

    def row(self, entity: Entity) -> int:
        if entity not in self.rows:
            self.meet(entity, entity.row_for(self.subject))
        return self.rows[entity]

    def meet(self, entity: Entity, number: int) -> None:
        self.rows[entity] = number
        if entity.parent and entity.parent not in self.rows:
            self.meet(entity.parent, entity.parent.row_for(number))

    def about(self, entity: Entity, number: int) -> "Request":
        """Give the view of one turn of a loop."""
        turn = Request(self.rng, self.user, self.session_key, number)
        turn.meet(entity, number)
        return turn


def draw_entities(rng: Random, sources: list[str]) -> list[Entity]:
    prefix = "pg_catalog." * (rng.random() < 0.15) + rng.choice(("", "", "app_"))
    bare_keys, text_keys, one_number = rng.random() < 0.7, rng.random() < 0.15, rng.random() < 0.2
    offset = 0 if one_number else rng.choice((0, 0, 10_000))  # without one, ids of different tables collide
    entities: list[Entity] = []
    for place, name in enumerate(rng.sample(_NAMES.split(), rng.randint(3, 20))):
        first = rng.randint(0, offset) + 1
        entities.append(
            Entity(
                name,
                table=f"{prefix}{name}s",
                key="id" if bare_keys else f"{name}_id",
                fields=rng.sample(_FIELDS.split(), rng.randint(1, 9)),
                parent=rng.choice(entities) if entities and rng.random() < 0.85 else None,
                source=sources[place] if place < len(sources) else rng.choice(sources),
                numbers=range(first, first + (5000 if one_number else rng.choice((8, 100, 5000, 5000)))),
                salt=0 if one_number else rng.randrange(1, 2**30),
                has_text_keys=text_keys,
            )
        )
    return entities


def token(number: int, salt: int) -> str:
    # Python's hash of whole numbers, unlike that of text, is the same in every run.
    return f"{hash((salt, number)) % 2**64:016x}"
