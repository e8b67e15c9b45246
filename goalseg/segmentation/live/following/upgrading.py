"""Going on from a checkpoint that has no ledger, but only an offset and the checksum of one file's first bytes.

Just after a rotation it has not even those. Then the time of its last query, or else its count, shows the place.
"""

from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

from goalseg.errors import InputError
from goalseg.logs import Account, ReaderState, ReadOptions, read_batches
from goalseg.logs.times import ends_of
from goalseg.segmentation.live.following.contents import Content
from goalseg.segmentation.live.following.follower import Follower
from goalseg.segmentation.live.following.ledger import Ledger, logger
from goalseg.segmentation.live.following.log_file import LogFile
from goalseg.segmentation.live.following.names import storable
from goalseg.segmentation.live.tail import Mark

_END = 4  # the column of the array `latest.rows` that has when a user's last query ended


def find_place(
    follower: Follower,
    checkpoint: Path,
    mark: Mark,
    reader: ReaderState,
    waiting: pl.DataFrame,
    taken: int,
    options: ReadOptions,
) -> None:
    """`taken` counts the queries that were read, those in `waiting` too."""
    ledger = follower.ledger
    ledger.state.log, ledger.state.format = storable(ledger.log), reader.settled.get("format")
    ledger.look()
    ledger.state.format = ledger.state.format or follower.chooser.first_format()
    contents = follower.chooser.in_order([*filter(follower.chooser.is_followed, ledger.holders)])
    with np.load(checkpoint, allow_pickle=False) as arrays:
        clock = int(max([0, *arrays["latest.rows"][:, _END], *ends_of(waiting).drop_nulls()]))
    ledger.state.clock = clock if taken else None

    def count_begun() -> int:
        if clock:
            return max((at + 1 for at, c in enumerate(contents) if _is_past(ledger, c, clock, options)), default=0)
        if not taken:  # it began with the newest
            return max(count_older() - 1, 0)
        counts = accumulate(_count(ledger.holders[content].path, options) for content in contents)
        return next((at for at, count in enumerate(counts, 1) if count == taken), 0) or count_older()

    def count_older() -> int:
        return sum(ledger.holders[content].status.st_mtime <= checkpoint.stat().st_mtime for content in contents)

    fitting = [at for at, content in enumerate(contents) if mark.size and _fits(ledger, content, mark, reader)]
    if len(fitting) > 1 and reader.consumed:  # they share their first bytes
        begun = count_begun()
        fitting = [max((at for at in fitting if at < begun), default=fitting[0])]
    finished = contents[: fitting[0] if len(fitting) == 1 else count_begun()]
    if len(fitting) == 1:
        ledger.make_current(contents[fitting[0]])
        contents[fitting[0]].read = reader.consumed
    elif reader.consumed:
        logger.warning("The file that the checkpoint was reading is gone. Whatever was added to it since is lost.")
        finished = [content for content in finished if ledger.holders[content].path != ledger.log]
    for content in finished:
        content.pass_over()


def _fits(ledger: Ledger, content: Content, mark: Mark, reader: ReaderState) -> bool:
    with suppress(OSError), LogFile(ledger.holders[content].path) as file:
        return mark.fits(file.head) and (not reader.consumed or bool(file.read(reader.consumed - 1, 1)))
    return False


def _is_past(ledger: Ledger, content: Content, clock: int, options: ReadOptions) -> bool:
    with suppress(OSError), LogFile(ledger.holders[content].path) as file:
        ends = ends_of(content.queries_at(file, 0, options)).drop_nulls().to_list()
        return bool(ends) and (ends[0] < clock or ends[-1] <= clock)
    return False


def _count(path: Path, options: ReadOptions) -> int:
    try:
        return sum(map(len, read_batches(path, options, Account())))
    except InputError:
        return 0
