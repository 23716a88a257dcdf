"""A role that passes datagrams on, so that boards have something to say to each other."""

from amaranth import Module, Signal

from shell.role import Role


class Relay(Role):
    """Sends a datagram on to the node in its first byte: less that byte, plus its sender's id.

    It goes to the port that it came to.
    """

    name = "relay"
    stateless = True
    udp = True

    def __init__(self) -> None:
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.d.comb += [
            self.reply.payload.eq(self.request.payload),
            self.reply.valid.eq(self.request.valid),
            self.request.ready.eq(self.reply.ready),
        ]
        i, o = self.udp_in, self.udp_out
        head = {name: Signal(8, name=name) for name in ("sender", "peer_port", "port", "hop")}
        with m.FSM():
            steps = [*(f"read {name}" for name in head), "write hop"]
            for (name, byte), after in zip(head.items(), steps[1:], strict=True):
                with m.State(f"read {name}"):
                    m.d.comb += i.ready.eq(1)
                    with m.If(i.valid):
                        m.d.sync += byte.eq(i.p.data)
                        m.next = after
                        with m.If(i.p.last):
                            m.next = "read sender"
            for name, after in (
                ("hop", "write peer_port"),
                ("peer_port", "write port"),
                ("port", "pass"),
                ("sender", "read sender"),
            ):
                with m.State(f"write {name}"):
                    m.d.comb += [o.valid.eq(1), o.p.data.eq(head[name.removeprefix("peer_")])]
                    m.d.comb += o.p.last.eq(name == "sender")
                    with m.If(o.ready):
                        m.next = after
            with m.State("pass"):
                m.d.comb += [o.valid.eq(i.valid), o.p.data.eq(i.p.data), i.ready.eq(o.ready)]
                with m.If(i.valid & o.ready & i.p.last):
                    m.next = "write sender"
        return m
