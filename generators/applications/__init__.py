"""Logs of made-up applications, each with its own tables, request handlers, transaction style and pace.

A model that trains on a handful of real applications learns those applications. Hundreds of made-up ones leave it
nothing to learn but what applications have in common.
"""

from generators.applications.traffic import application_log

__all__ = ["application_log"]
