"""Logs of a made-up warehouse's accounts: dashboards, scheduled jobs, people and agents."""

from generators.warehouse.accounts import ACTORS, warehouse_log

__all__ = ["ACTORS", "warehouse_log"]
