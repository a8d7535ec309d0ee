"""Random call sequences on one run, with a failure at any request, for every kind of store."""

import itertools
import math

import numpy as np

from evalreport import InputError, Report, UploadError, evaluate, log_evaluation
from evalreport.tracking.mlflow.run import MlflowRun
from tests.data_generators import generate_predictions
from tests.tracking.mlflow.support import assert_run_displays, create_model

REQUESTS = (
    *("refresh", "list_files", "read_file", "upload_file", "delete_file"),
    *("log_batch", "delete_tag"),
)
STEPS = [None, None, 0, 1, 2, 10]


def inject_failure(patch, request_index, rng):
    """Fail one request, before or after it takes effect. After a crash, fail all later ones."""
    indices, is_crash, takes_effect = itertools.count(), rng.random() < 0.6, rng.random() < 0.5

    def wrap_request(request):
        def send_request(self, *arguments):
            index = next(indices)
            if index < request_index or (index > request_index and not is_crash):
                return request(self, *arguments)
            if index == request_index and takes_effect:
                if request.__name__ == "upload_file":  # The store keeps a truncated file.
                    arguments[0].write_bytes(arguments[0].read_bytes()[:100])
                request(self, *arguments)
            raise OSError("The connection was lost")

        return send_request

    for name in REQUESTS:
        patch.setattr(MlflowRun, name, wrap_request(getattr(MlflowRun, name)))


def check_sequence(client, run_id, monkeypatch, seed, call_count=7):
    """Check that the run agrees with its loaded report after each call, even one that fails."""
    rng = np.random.default_rng(seed)
    possible_titles, has_rows, steps, user_metrics = set(), {}, {}, {}
    for call_index in range(call_count):
        if rng.random() < 0.4:
            key, value = f"eval/{rng.choice(['loss', 'runtime'])}", rng.random()
            client.log_metric(run_id, key, value, step=call_index)
            user_metrics[key] = value
        # Fifty classes need several batches of metrics.
        y, y_pred, scores = generate_predictions(
            300, rng.choice([2, 3, 50], p=[0.45, 0.45, 0.1]), seed=rng
        )
        options = {
            "title": (title := f"call {call_index}"),
            "scores": scores if rng.random() < 0.6 else None,
            "step": rng.choice(STEPS),
            "require": rng.choice([None, "accuracy > 0.1", "accuracy > 0.1", "accuracy > 0.99"]),
            "baseline": evaluate(y, y[::-1]) if rng.random() < 0.3 else None,
            "log_predictions": rng.random() < 0.5,
        }
        has_rows[title], steps[title] = options["log_predictions"], options["step"]
        with monkeypatch.context() as patch:
            if call_index and rng.random() < 0.5:
                inject_failure(patch, rng.integers(22), rng)
            try:
                log_evaluation(run_id, y, y_pred, client=client, **options)
                has_succeeded = True
            except UploadError:
                has_succeeded = False
        loaded = Report.load(run_id, client=client)
        current = loaded._results.title
        assert current in {*possible_titles, title}
        assert (loaded._record is not None) == has_rows[current]
        if has_succeeded and current != title:  # Only a lower step leaves another report current.
            assert steps[title] is not None and steps[title] < (steps[current] or math.inf)
        possible_titles = {current} if has_succeeded else {*possible_titles, title}
        run = MlflowRun(run_id, client)
        assert {key: run.latest_metrics[key].value for key in user_metrics} == user_metrics
        if has_succeeded or run.tags["eval.status"] == "complete":
            assert_run_displays(run, loaded, user_metrics)
            assert run.tags["evalreport.gates"] == ["failed", "passed"][loaded.passed]
        else:
            assert getattr(run.latest_metrics.get("eval/gates_passed"), "value", 0) != 1
            assert "passed" not in (run.tags.get("eval.gates"), run.tags["evalreport.gates"])
            assert run.tags["mlflow.note.content"].startswith("**Incomplete")


def check_model_sequence(client, run_id, seed, call_count=12):
    """Check every URI of every model after each call that logs, registers, deletes or evaluates.

    The oracle is a dictionary of the model and title that each (name, step) was last logged with.
    """
    rng = np.random.default_rng(seed)
    datasets = {"eval": generate_predictions(90, 2), "train": generate_predictions(120, 2)}
    uris, deleted_ids, stored, user_metrics = {}, set(), {}, {}
    for call_index in range(call_count):
        action = rng.choice(["log", "evaluate", "delete", "metric"], p=[0.25, 0.5, 0.1, 0.15])
        existing_ids = [model_id for model_id in uris if model_id not in deleted_ids]
        model_id = str(rng.choice(existing_ids)) if existing_ids else None
        if action == "log" or model_id is None:
            name, registered_name = f"model-{call_index}", f"{run_id}-{call_index}"
            model_id = create_model(client, run_id, name)
            client.create_registered_model(registered_name)
            source = rng.choice([f"models:/{model_id}", f"runs:/{run_id}/{name}"])
            client.create_model_version(registered_name, str(source), run_id)
            client.set_registered_model_alias(registered_name, "champion", "1")
            uris[model_id] = [f"models:/{model_id}", f"runs:/{run_id}/{name}"] + [
                f"models:/{registered_name}{suffix}" for suffix in ("/1", "/latest", "@champion")
            ]
        elif action == "delete":
            client.delete_logged_model(model_id)
            deleted_ids.add(model_id)
        elif action == "metric":
            user_metrics["eval/loss"] = rng.random()
            client.log_metric(run_id, "eval/loss", user_metrics["eval/loss"])
        else:
            name, step, title = str(rng.choice(list(datasets))), rng.choice(STEPS), str(call_index)
            # The default is well defined while the run has had one model.
            argument = rng.choice(uris[model_id] + [None] * 5 * (len(uris) == 1 and not step))
            options = {"name": name, "step": step, "title": title, "model_id": argument}
            log_evaluation(run_id, *datasets[name][:2], client=client, **options)
            stored[name, step] = model_id, title
        for model_id, model_uris in uris.items():
            own_titles = {title for owner, title in stored.values() if owner == model_id}
            for uri in model_uris:
                try:
                    assert Report.load(uri, client=client)._results.title in own_titles
                except InputError:
                    assert not own_titles or model_id in deleted_ids
        assert user_metrics.items() <= client.get_run(run_id).data.metrics.items()
