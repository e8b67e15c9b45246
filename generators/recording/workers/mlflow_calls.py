"""MLflow's tracking and model registry calls, served as `programs.worker` expects. Runs where MLflow is installed."""

import itertools
import json
import random
import sys
from collections.abc import Callable

from mlflow import MlflowClient
from mlflow.entities import Metric, Param


def operations(url: str, name: str) -> dict[str, tuple[int, Callable[[], object]]]:
    rng = random.Random(name)
    serial = itertools.count(1)
    client = MlflowClient(url, url)
    # No artifact is ever stored. The default location would put a local path in the log.
    location = f"s3://example/{name}"
    experiment = client.create_experiment(name, location)
    client.create_registered_model(name)
    runs: list[str] = []

    def run() -> str:
        return rng.choice(runs[-4:])

    def create_run() -> None:
        runs.append(client.create_run(experiment, tags={"team": name}).info.run_id)

    def log_batch() -> None:
        step = next(serial)
        metrics = [Metric(key, rng.random(), 0, step) for key in rng.sample(["loss", "auc", "f1"], rng.randint(1, 3))]
        client.log_batch(run(), metrics, [Param(f"width_{step}", str(rng.randint(8, 512)))])

    def delete_run() -> None:
        client.delete_run(runs.pop(0))

    for _ in range(20):
        create_run()
    return {
        "create_run": (7, create_run),
        "log_metric": (18, lambda: client.log_metric(run(), "loss", rng.random(), step=next(serial))),
        "log_param": (8, lambda: client.log_param(run(), f"rate_{next(serial)}", round(rng.random(), 4))),
        "log_batch": (7, log_batch),
        "set_tag": (6, lambda: client.set_tag(run(), "stage", rng.choice(["tuning", "final"]))),
        "get_run": (8, lambda: client.get_run(run())),
        "metric_history": (5, lambda: client.get_metric_history(run(), "loss")),
        "search_runs": (6, lambda: client.search_runs([experiment], f"metrics.loss < {rng.random():.2f}")),
        "end_run": (4, lambda: client.set_terminated(run())),
        "delete_run": (2, delete_run),
        "create_experiment": (2, lambda: client.create_experiment(f"{name}-{next(serial)}", location)),
        "get_experiment": (4, lambda: client.get_experiment_by_name(name)),
        "search_experiments": (3, lambda: client.search_experiments(max_results=5)),
        "tag_experiment": (2, lambda: client.set_experiment_tag(experiment, "owner", f"team-{next(serial)}")),
        "create_version": (3, lambda: client.create_model_version(name, f"{location}/model", run())),
        "set_alias": (2, lambda: client.set_registered_model_alias(name, "champion", "1")),
        "get_by_alias": (4, lambda: client.get_model_version_by_alias(name, "champion")),
        "search_models": (3, lambda: client.search_registered_models(max_results=5)),
    }


if __name__ == "__main__":
    calls = operations(*sys.argv[1:])
    print(json.dumps({kind: weight for kind, (weight, _) in calls.items()}), flush=True)
    for line in sys.stdin:
        calls[line.strip()][1]()
        print(line, end="", flush=True)
