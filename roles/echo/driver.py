"""Runs the ``echo`` role from the host."""

import numpy as np

from host import Batch, Node
from roles.echo import model


def echo(node: Node, array: np.ndarray) -> np.ndarray:
    """``array``, after a trip through the board in full datagrams."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    offsets = np.append(np.arange(0, len(data), node.payload_bytes), len(data))
    return node.call(Batch(data, offsets)).data.view(array.dtype).reshape(array.shape)


def check(node: Node) -> bool:
    """The known job of ``nacre doctor``: short, full and spanning messages."""
    random = np.random.default_rng(0)
    requests = [random.bytes(size) for size in (1, 100, node.payload_bytes, 3 * node.payload_bytes)]
    return node.call(Batch.of(requests)) == Batch.of(map(model.echo, requests))
