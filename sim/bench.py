"""The public face of cocotb benches: :func:`run_bench` outside the simulator, :class:`Bench` in."""

from typing import Any, Self

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, Timer

from sim.payload import pack, unpack
from sim.runner import bench_setup, run_bench
from sim.streams import Sink, Source, StreamPins

__all__ = ["Bench", "Sink", "Source", "run_bench"]

_PATIENCE = 10_000


class Bench:
    """A component under test. Ports go by their Amaranth paths, such as ``"rx.payload"``."""

    def __init__(self, dut: Any) -> None:
        setup = bench_setup()
        self.dut = dut
        #: What was given to :func:`run_bench` as ``parameters``.
        self.parameters: dict[str, Any] = setup["parameters"]
        self._clocks: dict[str, float] = setup["clocks"]
        self._ports: dict[str, Any] = setup["ports"]

    @classmethod
    async def start(cls, dut: Any) -> Self:
        """Gives every input its initial value, starts the clocks and resets every domain."""
        bench = cls(dut)
        for name, port in bench._ports.items():
            if port["init"] is not None:
                dut[name].value = port["init"]
        for domain, mhz in bench._clocks.items():
            bench._domain_pin(domain, "rst").value = 1
            Clock(bench.clock(domain), 2 * round(5e5 / mhz), "ps", impl="gpi").start(
                start_high=False
            )
        await bench.reset(*bench._clocks)
        return bench

    async def reset(self, *domains: str, cycles: int = 4) -> None:
        """Holds ``domains`` in reset together, for ``cycles`` of the slowest."""
        for domain in domains:
            self._domain_pin(domain, "rst").value = 1
        if domains:
            await self.cycles(cycles, min(domains, key=self._clocks.__getitem__))
        for domain in domains:
            self._domain_pin(domain, "rst").value = 0
        await Timer(1, "ps")

    def clock(self, domain: str = "sync") -> Any:
        """The handle of a domain's clock."""
        return self._domain_pin(domain, "clk")

    async def cycles(self, count: int = 1, domain: str = "sync") -> None:
        """Waits for ``count`` rising edges. Ports then read as they were just before the last."""
        await ClockCycles(self.clock(domain), count)

    def pin(self, path: str) -> Any:
        """The handle of a port, for other cocotb drivers."""
        return self.dut[self._name(path)]

    def __getitem__(self, path: str) -> Any:
        return unpack(self._ports[self._name(path)]["shape"], int(str(self.pin(path).value), 2))

    def __setitem__(self, path: str, value: Any) -> None:
        self.pin(path).value = pack(self._ports[self._name(path)]["shape"], value)

    def source(
        self, path: str, *, gaps: float = 0, domain: str = "sync", patience: int = _PATIENCE
    ) -> Source:
        """A driver for an input stream. Waiting fails after ``patience`` cycles with no beat."""
        return Source(self._stream(path, domain), gaps, patience)

    def sink(
        self,
        path: str,
        *,
        stalls: float = 0,
        waits_for_valid: bool = False,
        domain: str = "sync",
        patience: int = _PATIENCE,
    ) -> Sink:
        """A driver for an output stream. Waiting fails after ``patience`` cycles with no beat."""
        return Sink(self._stream(path, domain), stalls, waits_for_valid, patience)

    def _name(self, path: str) -> str:
        name = path.replace(".", "__")
        if name not in self._ports:
            known = ", ".join(port.replace("__", ".") for port in self._ports)
            raise KeyError(f"no port {path!r} among {known}")
        return name

    def _domain_pin(self, domain: str, kind: str) -> Any:
        if domain not in self._clocks:
            raise KeyError(f"no domain {domain!r} among {', '.join(self._clocks)}")
        return self.dut[kind if domain == "sync" else f"{domain}_{kind}"]

    def _stream(self, path: str, domain: str) -> StreamPins:
        prefix = path.replace(".", "__")
        names = [f"{prefix}__{member}" for member in ("valid", "ready", "payload")]
        if not any(name in self._ports for name in names):
            self._name(f"{path}.payload")
        valid, ready, payload = (self.dut[name] if name in self._ports else None for name in names)
        shape = self._ports.get(names[2], {"shape": {"width": 0, "signed": False}})["shape"]
        reset = self._domain_pin(domain, "rst")
        return StreamPins(path, self.clock(domain), reset, valid, ready, payload, shape)
