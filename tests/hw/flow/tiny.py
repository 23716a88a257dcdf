"""A board with the real clocks, pins and record but no shell, and roles to fail on it."""

from amaranth import Cat, ClockDomain, DomainRenamer, Instance, Module, Signal
from amaranth.lib import io

from boards import top
from boards.colorlight import Colorlight
from boards.ecp5.clocks import Clocks
from boards.ecp5.rgmii import RgmiiPins
from boards.roles import fit_role
from hw.cells.ram import Ram
from hw.flow.design import Design
from hw.flow.target import Blueprint
from shell.manage.program import record_image
from shell.role import Role


class Tiny(Colorlight):
    flash_bytes = 4096

    def blueprint(self, role, parameters):
        fitted = fit_role(role, self, parameters)
        role = fitted.role
        m = Module()
        m.domains += [ClockDomain("sync"), ClockDomain("eth_rx"), ClockDomain("role")]
        m.submodules.phy = phy = RgmiiPins(self.request("eth_rgmii", dir="-"))
        m.submodules.clocks = Clocks(fitted.clock_mhz, phy.rx_clk)
        m.submodules.rom = rom = Ram(8, 11, record_image())
        m.submodules.role = DomainRenamer("role")(role)
        m.submodules.led = led = io.Buffer("o", self.request("led", dir="-"))
        received = Signal(10)
        m.d.eth_rx += received.eq(Cat(phy.rx_data, phy.rx_ctl))
        m.d.sync += rom.read_address.eq(rom.read_address + 1)
        m.d.sync += Cat(phy.tx_data, phy.tx_ctl).eq(received ^ rom.read_data)
        m.d.comb += [role.request.p.data.eq(received), led.o.eq(role.reply.valid)]
        design = Design.elaborate(m, self, "role")
        return Blueprint(
            design, role.parameters, role.size_parameter, 1, lambda n: top.patch_for(self.phy, n)
        )


class Sum(Role):
    name = "sum"

    def __init__(self, bits: int = 8, own_clock: bool = False, constrained: bool = False):
        self.bits, self.own_clock, self.constrained = bits, own_clock, constrained
        super().__init__(bits=bits)

    def elaborate(self, platform):
        m = Module()
        total = Signal(self.bits)  # The registers of the sum.
        if self.own_clock:
            m.domains.halved = halved = ClockDomain()
            m.d.sync += halved.clk.eq(~halved.clk)
            if self.constrained:
                platform.add_clock_constraint(halved.clk, 62.5e6)
        m.d["halved" if self.own_clock else "sync"] += total.eq(total + self.request.p.data)
        m.d.comb += self.reply.valid.eq(total[-1])
        return m


class Hoard(Role):
    name = "hoard"
    size_parameter = "rams"

    def __init__(self, rams: int = 60):
        super().__init__(rams=rams)

    def elaborate(self, platform):
        m = Module()
        bit = self.request.p.data[0]
        for _ in range(self.parameters["rams"]):
            m.submodules += Instance("DP16KD", i_ADA5=bit, o_DOA0=(bit := Signal()))
        m.d.comb += self.reply.valid.eq(bit)
        return m
