"""`goalseg network`, with the page that draws one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

import networkx as nx

from goalseg.errors import InputError
from goalseg.grouping.table import read_goals
from goalseg.logs import Inputs
from goalseg.networks.export import check_network_output, write_network
from goalseg.networks.graph import Network
from goalseg.networks.pipeline import NEIGHBOURS, Settings, check_settings, goal_network, network_of_keywords
from goalseg.options import File, Options
from goalseg.profiling.pipeline import refuse_log_options
from goalseg.reporting.pages import layout
from goalseg.reporting.pages.discretion import Discretion
from goalseg.reporting.pages.rendering import SUFFIXES, Page, is_page, render
from goalseg.segmentation.options import origin_of

if TYPE_CHECKING:
    from goalseg.networks.graph import Graph
else:
    Graph = nx.Graph

_COMMUNITIES_DRAWN = 60


class DrawnGraph(Graph):
    """A networkx graph that a notebook draws."""

    def _repr_html_(self) -> str | None:
        is_whole = all("community" in facts for facts in self.nodes.values())  # its user may have added nodes
        return network_page(self)._repr_html_() if is_whole else None


def network(
    inputs: Inputs,
    output: File | None = None,
    *,
    of: Literal["goals", "keywords"] = "goals",
    similarity: str | None = None,
    threshold: float | None = None,
    neighbours: int = NEIGHBOURS,
    resolution: float | None = None,
    database: File | None = None,
    statistics: File | None = None,
    **options: Unpack[Options],
) -> "Graph":
    """Relate the kinds of goal in logs, or the search queries in text files, and write the graph to any `output`.

    An edge joins two items whose `similarity` reaches `threshold`, if it is among the `neighbours` strongest of either
    (0 keeps all). A higher `resolution` gives smaller communities. The graph is networkx's: see `Network`.
    """
    settings = Settings(similarity=similarity, threshold=threshold, neighbours=neighbours, resolution=resolution)
    found = network_of_inputs(inputs, output, of, settings, options, database=database, statistics=statistics)
    return DrawnGraph(found.graph)


def network_of_inputs(
    inputs: Inputs,
    output: File | None,
    of: str,
    settings: Settings,
    options: Options,
    *,
    database: File | None,
    statistics: File | None,
) -> Network:
    check_settings(settings)
    origin = origin_of(inputs, options, database, statistics)
    if output:
        check_network_output(output, origin, also=SUFFIXES)
    if of == "keywords":
        refuse_log_options({**options, "database": database, "statistics": statistics}, of)
        found = network_of_keywords(inputs, settings)
    elif of == "goals":
        goals = read_goals(inputs, options)
        found = goal_network(goals, database=database, statistics=statistics, **settings)
        found.account[:0] = goals.account()
        withhold_values(found, Discretion(goals, show_literals=False))
    else:
        raise InputError(f"a network is of goals or keywords, not {of!r}")
    if output and is_page(output):
        replace(network_page(found.graph), origin=origin).save(output)
    elif output:
        write_network(found, Path(output), origin)
    return found


def withhold_values(found: Network, discretion: Discretion) -> None:
    found.communities[:] = [own._replace(name=discretion.name(own.name)) for own in found.communities]
    for facts in found.graph.nodes.values():
        facts.update({name: discretion.name(facts[name]) for name in ("label", "community_name")})


def network_page(graph: "Graph") -> Page:
    of_goals = any("example" in facts for facts in graph.nodes.values())
    values = {"drawing": layout.draw(graph, _COMMUNITIES_DRAWN), "of_goals": of_goals, "layout": layout}
    return Page(render("network.html", ["page.css", "charts.css"], ["dom.js", "network.js"], **values))
