"""Conversion of the per-image metrics of segmentation to a pandas frame."""

import pandas as pd

from evalreport.results.task_presentation import get_task_presentation
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema

_LEVEL_NAMES = ["image", "class"]


def build_per_image_frame(images: Batch | None, schema: InputSchema) -> pd.DataFrame:
    """Return the metrics of each class in each of `images`, or an empty frame without images."""
    table = None
    if images is not None:
        table = get_task_presentation(schema.task).tabulate_images(images, schema)
    if table is None:
        return pd.DataFrame(index=pd.MultiIndex.from_tuples([], names=_LEVEL_NAMES))
    labels = pd.Index(schema.labels).take(table.class_indices)
    index = pd.MultiIndex.from_arrays([table.image_names, labels], names=_LEVEL_NAMES)
    return pd.DataFrame(table.values, index, copy=True)
