"""Labelled synthetic query logs, with real answers."""

from generators.workload import Workload, connect, generate

__all__ = ["Workload", "connect", "generate"]
