"""The page that draws a network."""

from typing import TYPE_CHECKING

import networkx as nx

from goalseg.networks import layout
from goalseg.rendering.pages import Page, render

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


def network_page(graph: "Graph") -> Page:
    of_goals = any("example" in facts for facts in graph.nodes.values())
    drawing, styles, scripts = (
        layout.draw(graph, _COMMUNITIES_DRAWN),
        ["page.css", "charts.css"],
        ["dom.js", "network.js"],
    )
    return Page(render("network.html", styles, scripts, drawing=drawing, of_goals=of_goals, layout=layout))
