"""Logs of real clients on a real PostgreSQL server, with the goal of every statement."""
