"""The databases that logs can be generated for."""

from generators.databases.tpch import TPCH

DATABASES = {"tpch": TPCH}
