"""Readers for the files that W&B and TensorBoard write."""

import json
from pathlib import Path

WANDB_SETTINGS = {"console": "off", "x_disable_stats": True}
_BLOCK_BYTES, _HEADER_BYTES = 32768, 7
_FULL_RECORD, _LAST_FRAGMENT = 1, 4


def iterate_wandb_records(files_directory):
    """Yield the records that W&B would sync, from the run's LevelDB-format log."""
    from wandb.proto.wandb_internal_pb2 import Record

    content = next(Path(files_directory).parent.glob("*.wandb")).read_bytes()
    offset, buffer = _HEADER_BYTES, b""
    while offset + _HEADER_BYTES <= len(content):
        if (remaining_bytes := _BLOCK_BYTES - offset % _BLOCK_BYTES) < _HEADER_BYTES:
            offset += remaining_bytes
            continue
        length = int.from_bytes(content[offset + 4 : offset + 6], "little")
        record_type, start = content[offset + 6], offset + _HEADER_BYTES
        buffer, offset = buffer + content[start : start + length], start + length
        if record_type in (_FULL_RECORD, _LAST_FRAGMENT):
            yield Record.FromString(buffer)
            buffer = b""


def read_wandb_history(files_directory):
    return [
        {x.key or ".".join(x.nested_key): json.loads(x.value_json) for x in record.history.item}
        for record in iterate_wandb_records(files_directory)
        if record.HasField("history")
    ]


def read_wandb_axes(files_directory):
    """Return the x-axis metric of each metric name or glob that has one."""
    metrics = [record.metric for record in iterate_wandb_records(files_directory)]
    return {x.glob_name or x.name: x.step_metric for x in metrics if x.step_metric}


def read_events(log_directory):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(log_directory)).Reload()
