"""TPC-H, cut into 17 sources."""

import shutil
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from duckdb import DuckDBPyConnection

from generators.description import Database, Source
from generators.shared import BUILD
from goalseg.errors import InputError

# Much below this scale, partsupp repeats its keys.
SCALE = "0.01"
LINE = "l_orderkey l_linenumber"

SOURCES = (
    Source("region", "region", "r_regionkey", "r_name r_comment", prose="r_comment"),
    Source(
        "nation", "nation", "n_nationkey", "n_name n_regionkey n_comment", {"n_regionkey": "region"}, prose="n_comment"
    ),
    Source("supplier", "supplier", "s_suppkey", "s_name s_nationkey s_acctbal", {"s_nationkey": "nation"}),
    Source(
        "supplier_contact",
        "supplier",
        "s_suppkey",
        "s_address s_phone s_comment",
        {"s_suppkey": "supplier"},
        binds="s_suppkey s_phone",
        prose="s_address s_comment",
    ),
    Source("customer", "customer", "c_custkey", "c_name c_nationkey", {"c_nationkey": "nation"}),
    Source(
        "customer_contact",
        "customer",
        "c_custkey",
        "c_address c_phone",
        {"c_custkey": "customer"},
        binds="c_custkey c_phone",
        prose="c_address",
    ),
    Source(
        "customer_account",
        "customer",
        "c_custkey",
        "c_acctbal c_mktsegment c_comment",
        {"c_custkey": "customer"},
        prose="c_comment",
    ),
    Source("part", "part", "p_partkey", "p_name p_mfgr p_brand", prose="p_name"),
    Source("part_spec", "part", "p_partkey", "p_type p_size p_container", {"p_partkey": "part"}),
    Source(
        "part_price",
        "part",
        "p_partkey",
        "p_retailprice p_comment",
        {"p_partkey": "part"},
        binds="p_partkey",
        prose="p_comment",
    ),
    Source(
        "partsupp",
        "partsupp",
        "ps_partkey ps_suppkey",
        "ps_availqty ps_supplycost ps_comment",
        {"ps_partkey": "part", "ps_suppkey": "supplier"},
        prose="ps_comment",
    ),
    Source("orders", "orders", "o_orderkey", "o_custkey o_orderdate o_totalprice", {"o_custkey": "customer"}),
    Source(
        "order_status",
        "orders",
        "o_orderkey",
        "o_orderstatus o_orderpriority o_shippriority",
        {"o_orderkey": "orders"},
        binds="o_orderkey",
    ),
    Source("order_handling", "orders", "o_orderkey", "o_clerk o_comment", {"o_orderkey": "orders"}, prose="o_comment"),
    Source(
        "lineitem",
        "lineitem",
        LINE,
        "l_partkey l_suppkey l_quantity",
        {"l_orderkey": "orders", "l_partkey": "part", "l_suppkey": "supplier", "l_partkey l_suppkey": "partsupp"},
    ),
    Source(
        "lineitem_price",
        "lineitem",
        LINE,
        "l_extendedprice l_discount l_tax l_returnflag l_linestatus",
        {LINE: "lineitem", "l_orderkey": "orders"},
        binds="l_orderkey",
    ),
    Source(
        "lineitem_shipping",
        "lineitem",
        LINE,
        "l_shipdate l_commitdate l_receiptdate l_shipinstruct l_shipmode l_comment",
        {LINE: "lineitem", "l_orderkey": "orders"},
        prose="l_comment",
    ),
)


def _load(connection: DuckDBPyConnection, folder: Path | None) -> None:
    folder = folder or _generated_rows()
    for table in dict.fromkeys(source.origin for source in SOURCES):
        file = folder / f"{table}.parquet"
        if not file.is_file():
            raise InputError("no such file", file)
        connection.execute(f"CREATE TABLE raw.{table} AS FROM read_parquet(?)", [str(file)])


def _generated_rows() -> Path:
    folder = BUILD / f"tpch-{SCALE}"
    if folder.is_dir():
        return folder
    program = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts")) or shutil.which("tpchgen-cli")
    if program is None:
        raise InputError("TPC-H rows need tpchgen-cli: pip install tpchgen-cli")
    BUILD.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=BUILD) as scratch:
        draft = Path(scratch) / "rows"
        subprocess.run([program, "parquet", "--quiet", "-s", SCALE, "-o", draft], check=True)
        # Another run may have made the same rows meanwhile.
        if not folder.is_dir():
            draft.rename(folder)
    return folder


TPCH = Database(SOURCES, _load, median_length=7, longest=23)
