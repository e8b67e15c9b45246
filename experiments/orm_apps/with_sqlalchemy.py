"""The library on SQLAlchemy's ORM, mapped from the database's own tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

from sqlalchemy import create_engine, func, select, update
from sqlalchemy.exc import DataError
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session, joinedload, load_only, selectinload, subqueryload

from experiments.orm_apps.tasks import Task, born, poll, year
from generators.recording.postgres import Server


@contextmanager
def connected(server: Server) -> Iterator[Callable[[Task, Random], None]]:
    engine = create_engine(server.url(scheme="postgresql+psycopg"))
    base = automap_base()
    base.prepare(autoload_with=engine, name_for_collection_relationship=lambda _, __, child, ___: f"{child.__name__}s")
    base.registry.configure()

    def run(task: Task, rng: Random) -> None:
        with Session(engine) as session:
            task.run(Library(session, base.classes, rng))

    try:
        yield run
    finally:
        engine.dispose()


class Library:
    """One request's view of the database."""

    def __init__(self, session: Session, classes: Any, rng: Random) -> None:
        self.session, self.rng = session, rng
        self.book, self.author, self.review, self.job = classes.book, classes.author, classes.review, classes.job

    def all(self, query: Any) -> Any:
        return self.session.scalars(query).unique().all()

    def books(self, *options: Any) -> Any:
        return self.all(select(self.book).where(self.book.year == year(self.rng)).options(*options))

    def authors(self, *options: Any) -> Any:
        return self.all(select(self.author).where(self.author.born == born(self.rng)).options(*options))

    def count_each(self) -> None:
        for book in self.books():
            self.session.scalar(select(func.count()).where(self.review.book_id == book.id))

    def best_of_each(self) -> None:
        for book in self.books():
            self.all(select(self.review).filter_by(book_id=book.id).order_by(self.review.stars.desc()).limit(1))

    def restock(self) -> None:
        for book in self.books():
            book.copies = self.rng.randint(4, 9)
            self.session.flush()

    def queue_jobs(self) -> None:
        for key in range(21, 26):
            self.session.add(self.job(id=key, state=f"step {key}"))
            self.session.flush()

    def reviewers(self) -> object:
        reviews = self.all(select(self.review).filter_by(stars=self.rng.randint(1, 5)).limit(6))
        return [review.member for review in reviews]

    def one_book(self) -> object:
        book = self.session.get_one(self.book, self.rng.randint(1, 240))
        return book.author, book.reviews

    def page_through(self) -> None:
        books, offset = select(self.book).filter_by(publisher_id=self.rng.randint(1, 13)).order_by(self.book.id), 0
        while self.all(books.options(selectinload(self.book.reviews)).limit(5).offset(offset)):
            offset += 5

    def seek_through(self) -> None:
        reviews, last = select(self.review).filter_by(stars=self.rng.randint(1, 5)).order_by(self.review.id), 0
        while page := self.all(reviews.where(self.review.id > last).limit(40)):
            last = page[-1].id

    def wait_for_job(self) -> None:
        job = self.session.get_one(self.job, self.rng.randint(1, 20))
        poll(lambda: self.session.refresh(job), self.rng)

    def retry(self) -> None:
        key = self.rng.randint(1, 240)
        for divisor in (0, 0, 1):
            try:
                self.all(select(self.book).filter_by(id=key))
                self.session.execute(update(self.book).filter_by(id=key).values(copies=self.book.copies // divisor))
                self.session.commit()
            except DataError:
                self.session.rollback()


def _nested(authors: Any) -> object:
    return [book.reviews for author in authors for book in author.books]


TASKS = {
    "lazy reference": Task(lambda app: [book.author for book in app.books()], ("author",)),
    "lazy collection": Task(lambda app: [author.books for author in app.authors()], ("book",)),
    "taking turns": Task(lambda app: [(b.author, b.reviews) for b in app.books()], ("author", "review")),
    "nested": Task(lambda app: _nested(app.authors()), ("book", "review")),
    "count each": Task(Library.count_each, ("review",)),
    "best of each": Task(Library.best_of_each, ("review",)),
    "query's count each": Task(
        lambda app: [app.session.query(app.review).filter_by(book_id=b.id).count() for b in app.books()], ("review",)
    ),
    "save each": Task(Library.restock),
    "create each": Task(Library.queue_jobs),
    "oddly named key": Task(Library.reviewers, ("member",)),
    "deferred column": Task(lambda app: [book.title for book in app.books(load_only(app.book.year))], ("book",)),
    "joined": Task(lambda app: [book.author for book in app.books(joinedload(app.book.author))]),
    "select-in": Task(lambda app: _nested(app.authors(selectinload(app.author.books).selectinload(app.book.reviews)))),
    "subquery": Task(lambda app: [author.books for author in app.authors(subqueryload(app.author.books))]),
    "one book": Task(Library.one_book),
    "given keys": Task(lambda app: [app.session.get(app.author, key) for key in app.rng.sample(range(1, 84), 4)]),
    "offset paging": Task(Library.page_through, harmless="paging"),
    "keyset paging": Task(Library.seek_through, harmless="paging"),
    "polling": Task(Library.wait_for_job, harmless="polling"),
    "retry": Task(Library.retry, harmless="retry"),
}
