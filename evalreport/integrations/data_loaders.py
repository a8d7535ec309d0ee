"""Inspection of the order in which a PyTorch data loader yields its rows."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler, IterableDataset, SequentialSampler

from evalreport.utils.errors import InputError


def get_sampler(loader: Any) -> Any:
    """Return the sampler that orders the rows of `loader`, or None if it is not a `DataLoader`."""
    source = loader
    # Accelerate nests batch samplers to shard them.
    while getattr(source, "batch_sampler", None) is not None:
        source = source.batch_sampler
    if source is loader or type(source) is BatchSampler:
        return getattr(source, "sampler", None)
    return source


def is_sequential(loader: Any) -> bool:
    """Return whether `loader` yields its rows in the order of its data set."""
    if isinstance(getattr(loader, "dataset", None), IterableDataset):
        return getattr(loader, "num_workers", 0) <= 1  # Several workers interleave their shards.
    sampler = get_sampler(loader)
    if isinstance(sampler, DistributedSampler):
        # Lightning wraps a custom sampler in a data set, which it then distributes.
        inner_sampler = getattr(sampler.dataset, "_sampler", None)
        return not sampler.shuffle and isinstance(inner_sampler, SequentialSampler | None)
    return isinstance(sampler, SequentialSampler | None)


def validate_row_order(loader: Any, option_names: Sequence[str], remedy: str) -> None:
    """Raise `InputError` if the per-row options `option_names` cannot be aligned with `loader`."""
    if option_names and not is_sequential(loader):
        raise InputError(
            f"The per-row options {', '.join(option_names)} follow the order of the validation "
            "set, but its data loader yields the rows in another order (sampler "
            f"{type(get_sampler(loader)).__name__}, num_workers="
            f"{getattr(loader, 'num_workers', 0)}). {remedy}"
        )
