"""The steps of ``nacre doctor``, from the cable up to the role."""

import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from ipaddress import IPv4Interface

from host import network
from host.connection import TIMEOUT_SECONDS, connect, explain, with_current_key
from host.discovery import NotLocated
from host.handshake import Report, query
from host.link import Link
from host.management import Management, Refused
from host.target import Target
from hw.errors import NacreError
from shell.discovery import PORT as DISCOVERY_PORT
from shell.protocol import COUNTERS, PORT

#: Short and full frames, since wrong pin delays harm long frames most.
PING_SIZES = [56, 1472] * 10
#: Counters of frames that were damaged between the peer's PHY and the shell.
DAMAGE = ("phy_error", "bad_fcs")

_LED = (
    "read the board's LED.\n"
    "  steady, dark or lit   no bitstream or no clock: check the power, and --program again\n"
    "  one blink             no link: try the other jack, or another cable\n"
    "  two blinks            the link is not gigabit: use a gigabit port\n"
    "  flicker               bad frames: build with another --rx-delay\n"
    "  lit, with a wink      a good link: check that the board has the bitstream that was last\n"
    "                        built, then build with another --tx-delay"
)
_DELAYS = (
    "try another cable, then build with another --rx-delay (if the board counts bad_fcs or "
    "phy_error) or --tx-delay (if it does not); that needs no new place-and-route."
)


@dataclass(frozen=True)
class Finding:
    """One step's outcome. Only a failed step has ``advice``."""

    step: str
    verdict: str
    detail: str
    advice: str | None = None


def _ok(step: str, detail: str) -> Finding:
    return Finding(step, "ok", detail)


def _skipped(step: str, detail: str) -> Finding:
    return Finding(step, "skipped", detail)


def _failed(step: str, detail: str, advice: str) -> Finding:
    return Finding(step, "FAILED", detail, advice)


def unfound(error: NotLocated) -> Finding:
    """The one finding about a board that uses DHCP and has not been located."""
    silent = f"check that no firewall drops broadcasts from UDP port {DISCOVERY_PORT}, then {_LED}"
    return _failed("search", error.cause, silent if error.silent else f"{error.advice}.")


def examine(node: str, target: Target) -> Iterator[Finding]:
    """Findings as they are made, up to the first that makes the rest pointless."""
    route = None
    if target.local:
        yield _skipped("subnet", "a virtual board on localhost has no subnet, ARP or ping to try")
    else:
        route = network.route(target.host)
        yield (finding := _subnet(target, route))
        if finding.advice:
            return

    target = with_current_key(target, TIMEOUT_SECONDS)
    # The query also makes the kernel send ARP requests, which a user cannot do directly.
    try:
        answer = _ask(target)
    except OSError as error:
        answer = error
    pings = None
    if route:
        yield (finding := _arp(target, route))
        if finding.advice:
            return
        pings = network.ping(target.host, PING_SIZES, 1.0)
        yield _ping(target, pings, isinstance(answer, Report))
    if isinstance(answer, OSError):
        yield _failed("key", "no answer to a query", _silence(target, answer, pings))
        return

    board = answer.description
    settings = "".join(f", {name}={value}" for name, value in board.parameters.items())
    yield _ok("key", f"{board.board} runs {board.role} at {board.clock_mhz:g} MHz{settings}")
    yield _management(target)
    yield _job(node)
    after = answer
    with suppress(OSError):
        after = _ask(target)
    yield _drops(answer.counters, after.counters)


def _ask(target: Target) -> Report:
    with closing(Link(target.host, target.port)) as link:
        return query(link, target.key, TIMEOUT_SECONDS)


def _subnet(target: Target, route: network.Route | None) -> Finding:
    stored = target.stored
    if stored and stored.dhcp and route:
        return _ok("subnet", f"{route.interface} leads to the board, which uses DHCP")
    subnet = IPv4Interface(
        f"{target.host}/{stored.netmask if stored and not stored.dhcp else 24}"
    ).network
    if route and str(route.source) == target.host:
        advice = "give this computer another address, or build with another --address."
        return _failed("subnet", f"{target.host} is this computer's own address", advice)
    if route and not route.gateway and route.source in subnet:
        return _ok("subnet", f"{route.interface} has {route.source}, in the board's {subnet}")
    if route and stored and stored.gateway != "0.0.0.0":
        return _ok("subnet", f"routed from {route.source}; the board answers via {stored.gateway}")
    free = next((host for host in subnet.hosts() if str(host) != target.host), "ADDRESS")
    ports = ", ".join(name for _, name in socket.if_nameindex() if name != "lo") or "none found"
    return _failed(
        "subnet",
        f"no interface that is up has an address in the board's {subnet}",
        f"sudo ip address add {free}/{subnet.prefixlen} dev PORT && sudo ip link set PORT up, "
        f"where PORT is the one with the board's cable ({ports}). "
        "Or build with an --address in a subnet of this computer.",
    )


def _arp(target: Target, route: network.Route) -> Finding:
    if route.gateway:
        return _skipped("ARP", f"the board is behind the router {route.gateway}")
    mac = network.neighbour(target.host, route.interface)
    if mac is None:
        detail = f"nothing on {route.interface} answers for {target.host}"
        speed = network.interface_fact(route.interface, "speed")
        if network.interface_fact(route.interface, "carrier") == "0":
            detail += "; the interface has no link"
        elif speed in ("10", "100"):
            detail += f"; it runs at {speed} Mbit/s, and the board needs a gigabit port"
        return _failed("ARP", detail, _LED)
    if target.stored and mac != target.stored.mac.lower():
        return _failed(
            "ARP",
            f"{target.host} is at {mac}, but the board was built as {target.stored.mac}",
            "load the bitstream that hw.build last made for this board. If it has that one, "
            "another device has its address: build with another --address.",
        )
    return _ok("ARP", f"{target.host} is at {mac}")


def _ping(target: Target, answered: int | None, alive: bool) -> Finding:
    if answered is None:
        return _skipped("ping", f"this user may not open an ICMP socket; try ping {target.host}")
    detail = f"{answered} of {len(PING_SIZES)} answered"
    if answered == len(PING_SIZES):
        return _ok("ping", detail)
    if answered:
        return _failed("ping", detail, _DELAYS)
    if alive:
        return _skipped("ping", "no answer, though the board is up: a firewall drops ICMP")
    return _failed("ping", "no answer", f"the board has gone since it answered ARP; {_LED}")


def _silence(target: Target, error: OSError, pings: int | None) -> str:
    if target.local or not isinstance(error, TimeoutError):
        return f"{explain(target, error)}."
    if not pings:
        return _LED
    return (
        "the board is up but has another key. Load the bitstream that hw.build last made for it, "
        "with --program. If it has that one, it was given a new tenant from elsewhere (nacre "
        f"tenant makes another), or a firewall drops UDP port {PORT}."
    )


def _management(target: Target) -> Finding:
    if not target.secret:
        return _skipped("secret", "a tenant's info file has none")
    try:
        status = Management(target).status()
    except Refused as error:
        return _failed("secret", str(error), "load the bitstream that hw.build last made for it.")
    except NacreError as error:
        advice = f"let TCP port {target.http_port} through the firewall."
        return _failed("secret", str(error), advice)
    if fault := status["fault"]:
        return _failed(
            "role", f"cut off: {fault}", "see nacre recorder for when, and mend the role."
        )
    return _ok("secret", f"node {status['node_id']}, with {status['routes']} routes")


def _job(node: str) -> Finding:
    try:
        with connect(node) as board:
            checks = entry_points(group="nacre.checks", name=board.role)
            if not checks:
                return _skipped("job", f"a session opens, but {board.role} has no known job")
            (check,) = checks
            if not check.load()(board):
                advice = "build again, with a lower -p clock_mhz if this repeats."
                return _failed("job", f"{board.role} gave a wrong answer", advice)
            return _ok("job", f"{board.role} gave the right answer in {board.cycles():,} cycles")
    except NacreError as error:
        return _failed("job", str(error), "run nacre doctor again once the board is free and up.")


def _drops(before: dict[str, int], after: dict[str, int]) -> Finding:
    lines = [f"{after['received']:,} frames received and {after['sent']:,} sent since power-up"]
    lines += [
        f"{count:>12,} {name}: {COUNTERS.fields[name].meaning}"
        for name, count in after.items()
        if count and name not in ("received", "sent")
    ]
    detail = "\n        ".join(lines)
    # Plugging a cable in damages a few frames, so only damage during the examination is a fault.
    if any(after[name] != before[name] for name in DAMAGE):
        return _failed("counters", detail, _DELAYS)
    return _ok("counters", detail)
