"""A role of your own, with state: the running sum of all the bytes that it has been sent.

On a virtual board:
    python examples/running_sum.py
On a real one:
    python -m hw.build colorlight --role examples/running_sum.py:RunningSum --program
    python examples/running_sum.py colorlight
"""

import sys

import numpy as np
from amaranth import Module, Signal
from amaranth.build import Platform

import host
from shell.role import Role


class RunningSum(Role):
    """Replies to each byte with the sum so far, as ``width`` little-endian bytes.

    Latency 1; one reply byte a cycle.
    """

    name = "running_sum"

    def __init__(self, width: int = 4) -> None:
        if width not in (1, 2, 4, 8):
            raise ValueError(f"width must be 1, 2, 4 or 8, not {width}")
        self.width = width
        super().__init__(width=width)

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        total = Signal(8 * self.width)
        byte = Signal(range(self.width))
        ends_request = Signal()
        final_byte = byte == self.width - 1

        m.d.comb += [
            self.reply.p.data.eq(total.word_select(byte, 8)),
            self.reply.p.last.eq(ends_request & final_byte),
            self.request.ready.eq(~self.reply.valid | (self.reply.ready & final_byte)),
        ]
        with m.If(self.request.ready):
            m.d.sync += [
                self.reply.valid.eq(self.request.valid),
                ends_request.eq(self.request.p.last),
                byte.eq(0),
            ]
            with m.If(self.request.valid):
                m.d.sync += total.eq(total + self.request.p.data)
        with m.Elif(self.reply.ready):
            m.d.sync += byte.eq(byte + 1)
        return m


def running_sum(node: host.Node, values: np.ndarray) -> np.ndarray:
    """The sum after each of ``values`` (uint8), carried on from the node's earlier calls."""
    reply = node.call(host.Batch.of([values]))
    return reply.data.view(f"<u{node.parameters['width']}")


def main(where: str | None = None) -> None:
    with host.connect(where, role=f"{__file__}:RunningSum") as node:
        for values in ([1, 2, 3], [100, 200]):
            print(values, "->", running_sum(node, np.array(values, np.uint8)).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
