"""The summary that `goalseg network` prints."""

from heapq import nlargest
from typing import Any

from rich.text import Text

from goalseg.networks.graph import Network
from goalseg.rendering.numbers import count
from goalseg.reporting.terminal import console, plain

_COMMUNITIES_SHOWN = 15
_MEMBERS_SHOWN = 3
_BRIDGES_SHOWN = 5


def print_network(network: Network) -> None:
    """The first communities with their most central members, then the nodes that lie between others."""
    out, nodes = console(), network.graph.nodes
    if len(nodes) < 2:
        out.print(f"There is nothing to relate: {count(len(nodes), 'node')}.")
        return
    for community in network.communities[:_COMMUNITIES_SHOWN]:
        facts = f"  {count(len(community.members), 'node')}, {count(community.total, network.unit)}"
        out.print(Text.assemble((f"Community {community.id}  ", "bold"), plain(community.name, "bold"), (facts, "dim")))
        for member in community.members[:_MEMBERS_SHOWN]:
            out.print(Text("  ") + _node(nodes[member]), no_wrap=True, overflow="ellipsis")
    between = [facts for facts in nodes.values() if facts["betweenness"]]
    if between:
        out.print("\nBridges, by betweenness", style="bold")
    for bridge in nlargest(_BRIDGES_SHOWN, between, key=lambda facts: facts["betweenness"]):
        figures = f"  {bridge['betweenness']:.3f}  degree {bridge['degree']:<4}"
        out.print(Text(figures, "dim") + _node(bridge), no_wrap=True, overflow="ellipsis")
    if not network.communities:
        out.print(f"No two of the {count(len(nodes), 'node')} are related. A lower --threshold may find some.")
        return
    alone = sum(not facts["degree"] for facts in nodes.values())
    found = f"{count(len(nodes) - alone, 'node')} in {count(len(network.communities), 'community')}"
    out.print(f"\n{found}, and {alone:,} related to no other.", style="bold")
    out.print("For the whole graph, add -o FILE (.graphml, .gexf, .sqlite or .csv).")


def _node(facts: dict[str, Any]) -> Text:
    task = f"  task {facts['task']}, {count(facts['count'], 'goal')}" if "task" in facts else ""
    return plain(facts["label"], "not dim") + Text(task, "dim")
