"""Values in a request's path that look like any word, such as the name in `/users/ann`."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from goalseg.compiled import Array
from goalseg.logs.tags import VALUE
from goalseg.sql.tokens import COMMENT

if TYPE_CHECKING:
    from goalseg.grouping.recurring import Goals


def tags_without_values(goals: "Goals", sets: Array) -> pl.Series:
    """By goal: its work tag. `sets` are equal for goals with the same shapes.

    A word is a value if the goal's queries hold it as a string, and another goal does the same with another word.
    """
    tags = goals.work_tags
    firsts = np.flatnonzero((tags.str.contains("/") & tags.is_first_distinct()).fill_null(False))
    positions = np.flatnonzero(np.isin(goals.owners, firsts))
    if len(firsts) < 2:
        return tags
    # A comment may repeat the route's words, as its controller.
    statements = goals.texts(positions)[0].str.replace_all(COMMENT, "")
    said = pl.DataFrame({"goal": goals.owners[positions], "text": statements})
    texts = said.group_by("goal", maintain_order=True).agg(pl.col("text").str.join(" "))["text"]
    alike = defaultdict(list)
    for tag, text, shapes in zip(tags[firsts], texts, sets[firsts].tolist(), strict=True):
        words = tag.split("/")
        alike[tuple(None if word and f"'{word}'" in text else word for word in words)].append((words, shapes))
    routes: dict[str, str] = {}
    for paths in alike.values():
        if len({shapes for _, shapes in paths}) < len(paths):
            places = zip(*(words for words, _ in paths), strict=True)
            route = "/".join(words[0] if len(set(words)) == 1 else VALUE for words in places)
            routes.update(("/".join(words), route) for words, _ in paths)
    return tags.replace(routes)
