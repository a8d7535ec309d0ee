"""Parsing of ragged or padded sequences into one flat array of tokens."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from evalreport.schema.tag_sequences import RaggedArray
from evalreport.utils.errors import InputError, Y, mark_choice
from evalreport.utils.types import Array
from evalreport.validation.arrays import as_array, check_length, unwrap_array_like

TASK = mark_choice("task", "token_classification")


def read_sentences(value: Any, argument: str, *, has_vectors: bool = False) -> RaggedArray:
    """Return the tokens of a padded array, or of a sequence with a sequence for each sentence.

    If `has_vectors`, a token may have a vector, such as a score for each class.
    """
    if isinstance(value, pd.Series | pd.DataFrame):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.ndim > 1:
        sentence_count, length, *token_shape = value.shape
        tokens = RaggedArray(
            value.reshape(sentence_count * length, *token_shape), np.full(sentence_count, length)
        )
    else:
        tokens = _concatenate_sentences(value, argument, has_vectors)
    if tokens.values.ndim > 1 + has_vectors:
        raise InputError(
            f"With {TASK}, {argument} must have {'a vector' if has_vectors else 'one tag'} for "
            f"each token, but a token has the shape {tokens.values.shape[1:]}."
            + ("" if has_vectors else " Pass logits or probabilities as scores.")
        )
    return tokens


def _concatenate_sentences(value: Any, argument: str, has_vectors: bool) -> RaggedArray:
    """Concatenate sentences that are lists, arrays or tensors.

    If `has_vectors`, a token may have a vector, and all tokens must have the same shape.
    """
    sentences = list(value) if np.iterable(value) else [value]
    if not set(map(type, sentences)) <= {list, tuple}:
        sentences = [_validate_sentence(sentence, argument) for sentence in sentences]
    lengths = np.fromiter(map(len, sentences), np.intp, len(sentences))
    if has_vectors or not any(isinstance(sentence, list | tuple) for sentence in sentences):
        arrays = [as_array(sentence, argument) for sentence in sentences if len(sentence)]
        if len({array.shape[1:] for array in arrays}) > 1:
            raise InputError(f"The tokens of {argument} differ in shape. Give all the same one.")
        return RaggedArray(np.concatenate(arrays) if arrays else np.zeros(0), lengths)
    return RaggedArray(np.fromiter(chain.from_iterable(sentences), object, lengths.sum()), lengths)


def _validate_sentence(sentence: Any, argument: str) -> Any:
    """Return `sentence` as a list, tuple or array, or raise if it is a single value."""
    if isinstance(sentence, list | tuple):
        return sentence
    array = np.asarray(unwrap_array_like(sentence))
    if not array.ndim:
        raise InputError(
            f"With {TASK}, {argument} must hold a sequence for each sentence, as in "
            f"[['B-PER', 'O'], ['O']], but it holds {str(sentence)[:40]!r}."
        )
    return array


def validate_lengths(lengths: Array, expected: Array, argument: str) -> None:
    """Raise unless the sentences of `argument` have the `expected` lengths, those of `y`."""
    check_length(argument, len(lengths), len(expected), "sentence")
    if len(mismatches := np.flatnonzero(lengths != expected)):
        index = mismatches[0]
        raise InputError(
            f"Sentence {index} has {lengths[index]} tokens in {argument} and {expected[index]} in "
            f"{Y}. Give both the same tokens, with -100 in {Y} for padding and subwords to skip."
        )
