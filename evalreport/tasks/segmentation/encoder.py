"""How segmentation validates and encodes input."""

from collections.abc import Collection

from evalreport.schema.batch import MaskCounts
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.tasks.segmentation.mask_options import resolve_mask_options
from evalreport.utils.types import Label
from evalreport.validation.encoder import EncodedRows, ModelOutputs, TaskEncoder
from evalreport.validation.label_encoding import check_label_encoding
from evalreport.validation.raw_rows import RawRows


class SegmentationEncoder(TaskEncoder):
    """The encoder of masks, which have one class per pixel."""

    outcomes_type = MaskCounts
    score_layouts = frozenset({"confidence"})

    def encode(
        self, outputs: ModelOutputs, options: Options, schema: InputSchema | None, *, streamed: bool
    ) -> EncodedRows:
        """Encode each image as its confusion counts, with the scores of its pixels."""
        # Deferred because scipy.sparse is slow to import.
        from evalreport.tasks.segmentation.masks import encode_masks

        return encode_masks(outputs, options, schema, self, streamed=streamed)

    def resolve_mask_options(self, schema: InputSchema, options: Options) -> InputSchema:
        """Validate `background_label` and `spacing`, and record them in `schema`."""
        return resolve_mask_options(schema, options)

    def validate_label_encoding(self, rows: RawRows, labels: Collection[Label]) -> None:
        """Also apply the conventions of masks, such as 255 for unlabeled pixels."""
        check_label_encoding(rows, labels, masks=True)
