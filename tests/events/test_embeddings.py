import json

import numpy as np
import pyarrow as pa
import pytest

from baserate.events.values.embeddings import read_embeddings, sketches_of
from tests.support.parsing import decision, parse, parser

VECTORS = np.random.default_rng(0).normal(size=(3, 200)).round(3)


def directions(column):
    return sketches_of(read_embeddings(column)[0])[0]["direction"].astype(float)


@pytest.mark.parametrize(
    "column",
    [
        pa.array(VECTORS.tolist(), pa.list_(pa.float32(), 200)),
        pa.array(VECTORS.tolist(), pa.large_list(pa.float64())),
        pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
        pa.array([json.dumps(one) for one in VECTORS.tolist()]),
        pa.array([str(one) for one in VECTORS]),
        pa.array(["{" + ",".join(map(str, one)) + "}" for one in VECTORS]),
    ],
)
def test_each_way_of_writing_an_embedding_reads_alike(column):
    assert np.array_equal(directions(column), directions(pa.array(VECTORS.tolist())))


def test_a_sketch_keeps_the_angles_of_long_vectors():
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(200, 4096)) + 3 * rng.random((200, 1))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    sketched = directions(pa.array(list(vectors)))
    assert np.abs(sketched @ sketched.T - units @ units.T).mean() < 0.08


def test_a_bad_embedding_is_missing_and_noted_and_loses_no_decision():
    values = [[3, 4], None, [], "text", [1, None], {"a": 1}, [0.0] * 4097, [0, 0, 0]]
    records = [decision(id=str(row), features={"text": one}) for row, one in enumerate(values)]
    batch = parse(records, using=parser(features={"text": "embedding"}))
    sketches, present = sketches_of(batch.decisions["fraud"]["embedding:text"])
    assert np.flatnonzero(present).tolist() == [0, 7]
    assert (sketches["length"].tolist(), sketches["norm"].tolist()) == ([2, 3], [5, 0])
    assert batch.notes["fraud"]["bad values of embedding:text"] == 4
