"""`python -m generators.recording NAME` records the demo sample or an application, into `data/`."""

import argparse
import importlib
import json
import lzma
import pkgutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from generators.recording import apps, sample
from generators.recording.concurrent import directus, wordpress
from generators.recording.postgres import temporary_server
from generators.recording.recorder import Recording
from generators.shared import ROOT

CONCURRENT: dict[str, Callable[[Path], dict[str, Recording]]] = {
    "directus": partial(directus.record, bouncer=False),
    "directus-bouncer": partial(directus.record, bouncer=True),
    "wordpress": partial(wordpress.record, persistent=False),
    "wordpress-persistent": partial(wordpress.record, persistent=True),
}


def main() -> None:
    applications = [module.name for module in pkgutil.iter_modules(apps.__path__)]
    parser = argparse.ArgumentParser(prog="python -m generators.recording", description="Record a database log.")
    parser.add_argument("name", choices=["sample", *applications, *CONCURRENT])
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "data", help="the data directory")
    arguments = parser.parse_args()
    if arguments.name == "sample":
        recording = _record_sample(arguments.output)
    elif arguments.name in CONCURRENT:
        recording = _record_concurrent(arguments.name, arguments.output / "concurrent" / arguments.name)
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
    _write(recording, output, "postgresql")
    return recording


def _record_concurrent(name: str, output: Path) -> Recording:
    with tempfile.TemporaryDirectory() as directory:
        recordings = CONCURRENT[name](Path(directory))
    for log, recording in recordings.items():
        _write(recording, output, log)
    return recording


def _write(recording: Recording, output: Path, log: str) -> None:
    # The general log shares its folder with the slow log of the same run.
    truth = "general.truth" if log == "general" else "truth"
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{log}.log.xz").write_bytes(lzma.compress(recording.log))
    (output / f"{truth}.jsonl.xz").write_bytes(lzma.compress(_json_lines(map(asdict, recording.truth))))


def _json_lines(records: Iterable[object]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


if __name__ == "__main__":
    main()
