"""`python -m generators.recording NAME` records the demo sample or an application, into `data/`."""

import argparse
import importlib
import json
import lzma
import pkgutil
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from generators.recording import apps, sample
from generators.recording.postgres import temporary_server
from generators.recording.recorder import Recording
from generators.shared import ROOT


def main() -> None:
    applications = [module.name for module in pkgutil.iter_modules(apps.__path__)]
    parser = argparse.ArgumentParser(prog="python -m generators.recording", description="Record a PostgreSQL log.")
    parser.add_argument("name", choices=["sample", *applications])
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "data", help="the data directory")
    arguments = parser.parse_args()
    if arguments.name == "sample":
        recording = _record_sample(arguments.output)
    else:
        recording = _record_application(arguments.name, arguments.output / "apps" / arguments.name)
    counts = {name: len({getattr(truth, name) for truth in recording.truth}) for name in ("goal", "kind", "session")}
    print(f"{len(recording.truth)} statements", *(f"{count} {name}s" for name, count in counts.items()), sep=", ")


def _record_sample(output: Path) -> Recording:
    with temporary_server() as server:
        recording = sample.record(server)
    labelled = zip(recording.truth, sample.labels(recording), strict=True)
    records = _json_lines(asdict(truth) | {"label": label} for truth, label in labelled)
    output.mkdir(parents=True, exist_ok=True)
    (output / "sample.log").write_bytes(recording.log)
    (output / "sample.truth.jsonl").write_bytes(records)
    return recording


def _record_application(name: str, output: Path) -> Recording:
    driver = importlib.import_module(f"{apps.__name__}.{name}")
    with temporary_server() as server, tempfile.TemporaryDirectory() as directory:
        recording: Recording = driver.record(server, Path(directory))
    output.mkdir(parents=True, exist_ok=True)
    (output / "postgresql.log.xz").write_bytes(lzma.compress(recording.log))
    (output / "truth.jsonl.xz").write_bytes(lzma.compress(_json_lines(map(asdict, recording.truth))))
    return recording


def _json_lines(records: Iterable[object]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


if __name__ == "__main__":
    main()
