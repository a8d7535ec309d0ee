"""The documented limits of hosted MLflow services."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from evalreport.tracking.tracker import Upload
from evalreport.utils.errors import UploadError

MAX_METRICS_PER_BATCH = 250  # Azure ML's limit, which is the lowest.
_GITLAB_URI = re.compile(r"/api/v4/projects/[^/]+/ml/mlflow")


@dataclass(frozen=True)
class StoreLimits:
    """A tracking service's limits on tag length and on the number of metric keys."""

    max_tag_length: int = 5000
    max_metric_keys: int | None = None
    """For the whole run."""


def get_store_limits(tracking_uri: str) -> StoreLimits:
    """Return the limits of the service at `tracking_uri`.

    Raises
    ------
    UploadError
        If the service cannot store a report.
    """
    if _GITLAB_URI.search(tracking_uri):
        raise UploadError(
            "GitLab's MLflow API does not support artifact_path, which a report's directory "
            "needs. Use report.save('report.html') and mlflow.log_artifact('report.html')."
        )
    return StoreLimits(1000, 50) if tracking_uri.startswith("azureml:") else StoreLimits()


def apply_limits(upload: Upload, limits: StoreLimits, existing_keys: Collection[str]) -> Upload:
    """Return `upload` without the metrics and tags that exceed `limits`.

    The gated and headline metrics are always kept. Others are added only while the run has fewer
    than half of the permitted keys, which leaves room for other reports and the user's metrics.

    Raises
    ------
    UploadError
        If the gated and headline metrics exceed the limit.
    """
    tags = {
        key: value if len(value or "") <= limits.max_tag_length else None
        for key, value in upload.tags.items()
    }
    if limits.max_metric_keys is None:
        return replace(upload, tags=tags)
    required_keys = upload.metrics.keys() & (upload.key_metrics or upload.metrics)
    keys = {*existing_keys, *required_keys}
    if len(keys) > max(limits.max_metric_keys, len(existing_keys)):
        raise UploadError(
            f"This store permits {limits.max_metric_keys} metric names in a run. The run has "
            f"{len(existing_keys)}, and the gated and headline metrics need "
            f"{len(keys) - len(existing_keys)} more. Log to another run."
        )
    optional_keys = [key for key in upload.metrics if key not in keys]
    keys.update(optional_keys[: max(limits.max_metric_keys // 2 - len(keys), 0)])
    metrics = {key: value for key, value in upload.metrics.items() if key in keys}
    return replace(upload, metrics=metrics, tags=tags)
