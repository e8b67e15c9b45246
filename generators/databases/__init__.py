"""The databases that logs can be generated for."""

from generators.databases.bibliography import BIBLIOGRAPHY
from generators.databases.mondial import MONDIAL
from generators.databases.tpch import TPCH

DATABASES = {"tpch": TPCH, "mondial": MONDIAL, "bibliography": BIBLIOGRAPHY}
