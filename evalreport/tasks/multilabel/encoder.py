"""How multilabel classification validates and encodes input."""

from evalreport.schema.batch import LabelSets
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.validation.encoder import EncodedRows, ModelOutputs, TaskEncoder


class MultilabelEncoder(TaskEncoder):
    """The encoder of rows that each have a set of labels."""

    outcomes_type = LabelSets
    input_sources = frozenset({"multilabel_table"})
    logit_activation = "sigmoid"

    def encode(
        self, outputs: ModelOutputs, options: Options, schema: InputSchema | None, *, streamed: bool
    ) -> EncodedRows:
        """Encode indicator matrices as the outcome of each (row, label) pair."""
        # Deferred because scipy.sparse is slow to import.
        from evalreport.tasks.multilabel.indicators import encode_label_sets

        return encode_label_sets(outputs, options, schema, self)

    def supports_threshold(self, schema: InputSchema) -> bool:
        """Return True: the score of each label is thresholded independently."""
        return True
