"""The errors that a user can cause. Their messages are one line, fit to show as they are."""


class GoalsegError(Exception):
    """Base of every error that goalseg raises on purpose."""


class InputError(GoalsegError):
    """A log, table, schema or option that cannot be used."""

    def __init__(self, problem: str, file: object = None, line: int | None = None) -> None:
        place = "" if file is None else f"{file}: " if line is None else f"{file}:{line}: "
        super().__init__(place + problem)
        self.file = file
        self.line = line


class NoQueriesError(InputError):
    """A file without queries. In a folder, which may hold a quiet day's log or another file, it is only noted."""


class ModelError(InputError):
    """A model file that is damaged, or that this version cannot use."""
