import random

import numpy as np
import pytest

from host import Batch


def test_messages_come_back_as_they_went_in():
    rng = random.Random(0)
    for count in range(20):
        messages = [rng.randbytes(rng.randint(1, 9)) for _ in range(count)]
        assert [message.tobytes() for message in Batch.of(messages)] == messages


def test_the_same_bytes_cut_differently_are_another_batch():
    assert Batch.of([b"ab", b"c"]) != Batch.of([b"a", b"bc"])


def test_rows_of_any_array_are_messages():
    columns = np.arange(6, dtype="<u2").reshape(2, 3).T
    batch = Batch.of_rows(columns)
    assert batch == Batch.of([b"\0\0\3\0", b"\1\0\4\0", b"\2\0\5\0"]) == Batch.of(columns)
    assert np.array_equal(batch.rows("<u2"), columns)
    assert batch[-1].tolist() == [2, 0, 5, 0]
    assert len(Batch.of_rows(columns[:0]).rows()) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Batch.of([b"a", b""]), "message 1 is empty"),
        (lambda: Batch(np.zeros(4, np.int32), [0, 4]), "uint8"),
        (lambda: Batch(np.zeros(4, np.uint8), [1, 4]), "starts with 0"),
        (lambda: Batch(np.zeros(4, np.uint8), [0, 3]), "end at 4"),
        (lambda: Batch.of([b"a", b"bcd"]).rows(), "differ in length"),
    ],
)
def test_a_malformed_batch_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
