"""Where a network's nodes go on a page: one disc a community, in rows, with related communities side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nlargest
from math import sqrt
from textwrap import wrap
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx
import numpy as np

from goalseg.compiled import Array
from goalseg.networks.graph import ALONE

if TYPE_CHECKING:
    from goalseg.networks.graph import Graph

WIDTH = 1080
SHADES = 5
_MEMBERS_DRAWN = 40
_SMALLEST, _LARGEST = 4.5, 12
_ROOM = 20  # a disc's radius, for each root of a member
_LEAST_CELL = 180
_CAPTION = 56
_LETTER = 8  # the width that a caption allows for one
_BRIDGES = 8


class Node(NamedTuple):
    x: float
    y: float
    radius: float
    shade: int  # of its betweenness, from 0
    bridge: int | None  # its rank by betweenness, if among the first
    facts: dict[str, Any]


class Group(NamedTuple):
    name: str
    members: list[int]  # the most connected first
    total: int
    drawn: list[int]


class Disc(NamedTuple):
    group: Group
    x: float
    y: float
    radius: float
    caption: list[str]


class Drawing(NamedTuple):
    nodes: dict[int, Node]
    edges: list[tuple[int, int, float, bool]]  # the ends, the width, and whether it stays within a community
    discs: list[Disc]
    height: float
    bridges: list[dict[str, Any]]
    size: int  # of the whole graph
    communities: int


def draw(graph: "Graph", most_communities: int) -> Drawing:
    """Lay out the first communities of a graph with the attributes of `Network`."""
    facts = graph.nodes
    members = defaultdict(list)
    for node in sorted(graph, key=lambda node: (-facts[node]["degree"], -facts[node]["count"], node)):
        members[facts[node]["community"]].append(node)
    alone = members.pop(ALONE, [])
    chosen = [(facts[own[0]]["community_name"], own) for _, own in sorted(members.items())[:most_communities]]
    chosen += [("(like no other)", alone)] if alone and 0 < len(chosen) < most_communities else []
    between = (node for _, own in chosen for node in own if facts[node]["betweenness"])
    ranks = {node: at for at, node in enumerate(nlargest(_BRIDGES, between, lambda n: facts[n]["betweenness"]), 1)}
    groups = [
        Group(
            name,
            own,
            sum(facts[node]["count"] for node in own),
            sorted(own, key=lambda node: node not in ranks)[:_MEMBERS_DRAWN],
        )
        for name, own in chosen
    ]
    discs, height = _discs(list(_related_in_turn(graph, groups)))
    drawn = [node for group in groups for node in group.drawn]
    degree, betweenness = (max((facts[n][name] for n in drawn), default=0) or 1 for name in ("degree", "betweenness"))
    nodes = {}
    for disc in discs:
        radii = np.array([max(_SMALLEST, _LARGEST * sqrt(facts[node]["degree"] / degree)) for node in disc.group.drawn])
        for node, (x, y), radius in zip(disc.group.drawn, _within(graph, disc, radii), radii, strict=True):
            shade = round((SHADES - 1) * sqrt(facts[node]["betweenness"] / betweenness))
            nodes[node] = Node(disc.x + x, disc.y + y, radius, shade, ranks.get(node), facts[node])
    pairs = [(a, b, edge["weight"]) for a, b, edge in graph.edges(data=True) if a in nodes and b in nodes]
    heaviest = max((weight for *_, weight in pairs), default=0) or 1
    edges = [
        (a, b, 0.3 + 2.2 * (weight / heaviest) ** 2, facts[a]["community"] == facts[b]["community"])
        for a, b, weight in pairs
    ]
    return Drawing(nodes, edges, discs, height, [facts[node] for node in ranks], len(graph), len(members))


def _related_in_turn(graph: "Graph", groups: list[Group]) -> Iterator[Group]:
    """Each next group is the one with most edges to the last, or else the first that is left."""
    homes = {node: number for number, group in enumerate(groups) for node in group.members}
    left, links = list(range(len(groups))), Counter[int | None]()
    while left:
        number = max(left, key=links.__getitem__)
        left.remove(number)
        links = Counter(homes.get(other) for node in groups[number].members for other in graph[node])
        yield groups[number]


def _discs(groups: list[Group]) -> tuple[list[Disc], float]:
    rows: list[list[tuple[Group, float, float]]] = []
    for group in groups:
        radius = _ROOM * sqrt(len(group.drawn)) + _LARGEST
        cell = max(2 * radius + 16, _LEAST_CELL)
        if not rows or cell + sum(other for *_, other in rows[-1]) > WIDTH:
            rows.append([])
        rows[-1].append((group, radius, cell))
    discs, top = [], 4.0
    for number, row in enumerate(rows):
        largest, spare = max(radius for _, radius, _ in row), (WIDTH - sum(cell for *_, cell in row)) / len(row)
        left = 0.0
        for group, radius, cell in row[:: -1 if number % 2 else 1]:
            caption = _caption(group.name, int((cell + spare) / _LETTER) - 1)
            discs.append(Disc(group, left + (cell + spare) / 2, top + largest, radius, caption))
            left += cell + spare
        top += 2 * largest + _CAPTION + 8
    return discs, top


def _caption(name: str, letters: int) -> list[str]:
    lines = wrap(name, letters)
    return lines if len(lines) <= 2 else [lines[0], f"{lines[1][: letters - 1]}…"]


def _within(graph: "Graph", disc: Disc, radii: Array) -> Array:
    """Springs, and then nodes that cover each other are pushed apart."""
    reach = disc.radius - _LARGEST - 4
    inner: Graph = nx.Graph()
    inner.add_nodes_from(disc.group.drawn)
    inner.add_edges_from(sorted(graph.subgraph(disc.group.drawn).edges))
    sprung = nx.spring_layout(inner, k=1.5 / sqrt(len(inner)), seed=0)
    points = reach * np.array([sprung[node] for node in disc.group.drawn])
    for _ in range(60):
        apart = points[:, None] - points
        distances = np.linalg.norm(apart, axis=2) + 1e-9
        points += (apart * (np.maximum(radii[:, None] + radii + 7 - distances, 0) / distances)[..., None]).sum(1) / 2
        points /= np.maximum(np.linalg.norm(points, axis=1) / reach, 1)[:, None]
    return points
