"""How classification validates and encodes input."""

from dataclasses import replace

from evalreport.schema.batch import ClassPairs
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.validation.arrays import RowError
from evalreport.validation.encoder import EncodedRows, ModelOutputs, TaskEncoder
from evalreport.validation.raw_rows import drop_ignored_rows, read_rows
from evalreport.validation.row_encoding import encode_rows
from evalreport.validation.schema_inference import infer_schema


class ClassificationEncoder(TaskEncoder):
    """The encoder of rows that each have one true class."""

    outcomes_type = ClassPairs
    input_sources = frozenset(
        {"confusion_matrix", "chunked_table", "spark", "buffered_arrays", "logged_rows"}
    )
    decision_options = frozenset({"costs", "prevalence", "ordinal"})
    score_layouts = frozenset({"confidence", "one_vs_one"})

    def encode(
        self, outputs: ModelOutputs, options: Options, schema: InputSchema | None, *, streamed: bool
    ) -> EncodedRows:
        """Encode each labeled row as a pair of class indices, with its scores."""
        all_rows = read_rows(outputs.y, outputs.y_pred, outputs.scores, options)
        rows, row_indices, ignored_count = drop_ignored_rows(all_rows, options, "row")
        has_schema = schema is not None
        try:
            schema = schema or infer_schema(rows, options, self, streamed=streamed)
            batch = encode_rows(rows, schema, validate_scores=has_schema)
        except RowError as error:
            raise (error if row_indices is None else error.map_row_indices(row_indices)) from None
        if row_indices is not None:
            batch = replace(batch, input_indices=row_indices, ignored_count=ignored_count)
        return EncodedRows(schema, batch, all_rows.item_count, rows)
