"""Clients, connections and a loaded host, which turn goals into a log. All times are in milliseconds.

Made-up applications, made-up warehouses and replayed recordings all run through it.
"""

from generators.simulation.engine import Sent, Simulation
from generators.simulation.steps import Driver, Fan, Goal, Step
from generators.simulation.traffic import CONNECTIONS, Traffic

__all__ = ["CONNECTIONS", "Driver", "Fan", "Goal", "Sent", "Simulation", "Step", "Traffic"]
