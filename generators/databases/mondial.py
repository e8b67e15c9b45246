"""Mondial, Wolfgang May's geographical database (CC BY 3.0), cut into 30 sources."""

import re
from collections import defaultdict
from pathlib import Path

import polars as pl
from duckdb import DuckDBPyConnection

from generators.description import Database, Source
from generators.shared import SHARED
from goalseg.errors import InputError

OF_COUNTRY = {"country": "country"}
IN_PROVINCE = {"country": "country", "province country": "province"}
CITY = "name country province"


def _located(feature: str, binds: str = "") -> Source:
    name = f"geo_{feature}"
    return Source(name, name, f"{feature} country province", "", {feature: feature, **IN_PROVINCE}, binds=binds)


def _both_ways(table: str, first: str, second: str) -> str:
    """Mondial stores a symmetric pair once, but a service would answer for either side."""
    return f"(FROM raw.{table} UNION SELECT * REPLACE ({second} AS {first}, {first} AS {second}) FROM raw.{table})"


SOURCES = (
    Source("continent", "continent", "name", "area"),
    Source("country", "country", "code", "name capital", binds="name code"),
    Source("country_size", "country", "code", "area population", {"code": "country"}),
    Source("economy", "economy", "country", "gdp inflation unemployment", OF_COUNTRY),
    Source("economy_sectors", "economy", "country", "agriculture service industry", OF_COUNTRY, binds="country"),
    Source("population", "population", "country", "population_growth infant_mortality", OF_COUNTRY),
    Source("politics", "politics", "country", "independence wasdependent government", OF_COUNTRY),
    Source("religion", "religion", "country name", "percentage", OF_COUNTRY),
    Source("ethnicgroup", "ethnicgroup", "country name", "percentage", OF_COUNTRY, binds="country name"),
    Source("language", "language", "country name", "percentage", OF_COUNTRY),
    Source("encompasses", "encompasses", "country continent", "percentage", {"continent": "continent", **OF_COUNTRY}),
    Source(
        "borders",
        _both_ways("borders", "country1", "country2"),
        "country1 country2",
        "length",
        {"country1": "country", "country2": "country"},
        binds="country1",
        walks={"country1": "country2"},
    ),
    Source("province", "province", "name country", "population area", OF_COUNTRY),
    Source(
        "province_capital",
        "province",
        "name country",
        "capital",
        {"name country": "province", **OF_COUNTRY},
        binds="name country",
    ),
    Source("city", "city", CITY, "population", IN_PROVINCE),
    Source("city_location", "city", CITY, "latitude longitude elevation", {CITY: "city"}, binds="name"),
    Source(
        "organization",
        "organization",
        "abbreviation",
        "name city country province established",
        {"city country province": "city", **IN_PROVINCE},
    ),
    Source(
        "ismember",
        "ismember",
        "country organization",
        "type",
        {"organization": "organization", **OF_COUNTRY},
        binds="country organization",
    ),
    Source("sea", "sea", "name", "area depth"),
    Source(
        "mergeswith",
        _both_ways("mergeswith", "sea1", "sea2"),
        "sea1 sea2",
        "",
        {"sea1": "sea", "sea2": "sea"},
        binds="sea1",
        walks={"sea1": "sea2"},
    ),
    Source("river", "river", "name", "length area mountains sourceelevation"),
    Source("lake", "lake", "name", "river area elevation depth type", {"river": "river"}),
    Source(
        "river_flow",
        "river",
        "name",
        "river lake sea",
        {"name": "river", "river": "river", "lake": "lake", "sea": "sea"},
        binds="name river lake sea",
        walks={"name": "river", "river": "name"},
    ),
    Source("mountain", "mountain", "name", "mountains elevation type"),
    Source("island", "island", "name", "islands area elevation type"),
    _located("river", binds="river country"),
    _located("lake"),
    _located("sea", binds="sea country"),
    _located("mountain"),
    _located("island"),
)

TYPES = {"VARCHAR": "VARCHAR", "GEOCOORD": "VARCHAR", "DATE": "DATE", "DECIMAL": "DECIMAL(16,4)"}
TABLE = re.compile(r"CREATE TABLE (\w+)\s*(\(.*?\));", re.IGNORECASE | re.DOTALL)
COLUMN = re.compile(rf"[(,]\s*(\w+)\s+({'|'.join(TYPES)})\b", re.IGNORECASE)
INSERT = re.compile(r"^\s*INSERT INTO (\w+) VALUES\s*\((.*)\);", re.IGNORECASE | re.MULTILINE)
VALUE = re.compile(r"'(?:[^']|'')*'|\w*\([^()]*\)|[^,\s]+")


def _load(connection: DuckDBPyConnection, folder: Path | None) -> None:
    """Read the PostgreSQL scripts by hand: DuckDB lacks their composite type, and 50,000 inserts are slow."""
    folder = folder or SHARED / "data" / "mondial"
    schema = _read(folder / "mondial-schema.psql")
    inputs = folder / "mondial-inputs.psql"
    rows = defaultdict(list)
    for table, values in INSERT.findall(_read(inputs)):
        rows[table.lower()].append([_text(value) for value in VALUE.findall(values)])
    for name, body in TABLE.findall(schema):
        table = name.lower()
        columns = {column.lower(): TYPES[kind.upper()] for column, kind in COLUMN.findall(body)}
        if any(len(row) != len(columns) for row in rows[table]):
            raise InputError(f"a row of {table} does not have the schema's {len(columns)} values", inputs)
        connection.register("texts", pl.DataFrame(rows[table], dict.fromkeys(columns, pl.String), orient="row"))
        casts = ", ".join(f"{column}::{kind} AS {column}" for column, kind in columns.items())
        connection.execute(f"CREATE TABLE raw.{table} AS SELECT {casts} FROM texts")
        connection.unregister("texts")


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError("cannot read it: give the folder of Mondial's PostgreSQL scripts with --data", file) from error


def _text(value: str) -> str | None:
    if value.startswith("'"):
        return value[1:-1].replace("''", "'")
    return None if value.upper() == "NULL" else value


MONDIAL = Database(SOURCES, _load, median_length=10, longest=36)
