import numpy as np

from evalreport import evaluate
from evalreport.aggregation.id_checksum import hash_ids


def hash_texts(*texts):
    return hash_ids(np.array(texts, dtype=object)).tolist()


def test_hashes_match_those_in_stored_reports():
    """A library upgrade that changed them would fail every gate against a stored baseline."""
    assert hash_ids(np.array([0, 7])).tolist() == [16294208416658607535, 7191089600892374487]
    assert hash_texts("007", "é") == [4175678020806771434, 16908809132758853863]


def test_integer_and_its_text_have_same_hash():
    integers = [0, 7, -7, 2**63 - 1, -(2**63)]
    assert hash_texts(*map(str, integers)) == hash_ids(np.array(integers)).tolist()


def test_similar_texts_have_distinct_hashes():
    texts = ["7", "07", "+7", "7\n", "7.0", "0", "-0", "", "\ud800", str(2**63), str(-(2**63))]
    assert len(set(hash_texts(*texts))) == len(texts)


def test_checksum_spans_chunks():
    ids = np.arange(200_000)
    y = ids % 2

    def compute_digest(y, ids):
        return evaluate(y, y, ids=ids)._results.test_set.digest

    assert compute_digest(y, ids) == compute_digest(y[::-1], ids[::-1])
    assert compute_digest(y, ids) != compute_digest(y, np.append(ids[:-1], -1))
