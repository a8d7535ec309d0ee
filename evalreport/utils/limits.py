"""Documented limits. docs/inputs.md and docs/streaming.md repeat them for users."""

MAX_CLASSES = 100_000
MAX_LABEL_LENGTH = 2_000
MAX_SLICE_VALUES = 100_000
# A stream keeps statistics for every value, since it cannot know which will be rare.
MAX_STREAMED_SLICE_VALUES = 1_000
# MCC multiplies four sums of weights, which has to stay within a float's range.
MAX_WEIGHT_RANGE = (1e-60, 1e60)
# A stream ranks exactly up to this many scores (rows × classes), and in bins past it.
MAX_EXACT_SCORES = 4_000_000
# The same limit where a gate on scores or a baseline's rows make the outcome depend on the rows.
GATED_EXACT_SCORES = 20_000_000
# Up to this many scores, a multiclass or multilabel AUC can be paired without being named.
MAX_DEFAULT_PAIRED_SCORES = 2_000_000
# A ranking metric that the bins leave more uncertain than this is undefined.
MAX_ERROR_BOUND = 0.001
# A slice has fewer bins, and its table states their bound.
MAX_SLICE_ERROR_BOUND = 0.1
# Some options need all rows at once. A file or a Spark frame may have this many scores for them.
MAX_RETAINED_SCORES = 200_000_000
# More folds than this, as in leave-one-out, are too small to show one by one.
MAX_DISPLAYED_FOLDS = 100
# Counted rows are expanded to individual rows if they have scores, slices or weights.
MAX_EXPANDED_ROWS = 1_000_000_000
