"""Logs of real clients on a real database server, with the goal of every statement."""
