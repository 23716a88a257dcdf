"""Settles a board's addresses, key and secret from what the user asks and what is stored."""

import re
import secrets
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Interface, IPv4Network

from hw import nodes
from hw.errors import NacreError
from hw.nodes import UNSET, StoredNode

DEFAULT_NETMASK = "255.255.255.0"


@dataclass(frozen=True)
class Settings:
    """What the user asks for. ``None`` keeps the value stored under ``name``, or the default."""

    name: str
    #: With or without ``/BITS``; or ``dhcp``.
    address: str | None = None
    netmask: str | None = None
    #: ``none`` removes it.
    gateway: str | None = None
    mac: str | None = None
    tx_delay_ns: float | None = None
    rx_delay_ns: float | None = None
    new_key: bool = False
    new_secret: bool = False

    def settle(self) -> StoredNode:
        """The node that these settings give; nothing is stored."""
        name = nodes.checked_name(self.name)
        stored = {node.name: node for node in nodes.stored()}
        old = stored.get(name) or _new_node(name)
        mac = _mac(old.mac if self.mac is None else self.mac)
        if twin := next((n.name for n in stored.values() if n.mac == mac and n.name != name), None):
            raise NacreError(f"the board {twin} has the MAC address {mac}; each needs its own")
        return replace(
            old,
            **self._addresses(old),
            mac=mac,
            key=secrets.token_hex(16) if self.new_key else old.key,
            tenant_key=None if self.new_key else old.tenant_key,
            secret=secrets.token_hex(16) if self.new_secret else old.secret,
            tx_delay_ns=old.tx_delay_ns if self.tx_delay_ns is None else self.tx_delay_ns,
            rx_delay_ns=old.rx_delay_ns if self.rx_delay_ns is None else self.rx_delay_ns,
        )

    def store(self) -> StoredNode:
        """Settles and stores in one step, so that builds side by side agree."""
        with nodes.lock():
            node = self.settle()
            nodes.save(node)
        return node

    def _addresses(self, old: StoredNode) -> dict[str, str]:
        if old.dhcp if self.address is None else self.address.strip().lower() == "dhcp":
            if self.netmask is not None or self.gateway is not None:
                raise NacreError("DHCP sets the netmask and the gateway; give a static --address")
            return dict.fromkeys(("address", "netmask", "gateway"), UNSET)
        interface = self._interface(replace(old, netmask=DEFAULT_NETMASK) if old.dhcp else old)
        gateway = _gateway(old.gateway if self.gateway is None else self.gateway, interface)
        return {"address": str(interface.ip), "netmask": str(interface.netmask), "gateway": gateway}

    def _interface(self, old: StoredNode) -> IPv4Interface:
        text, slash, bits = (old.address if self.address is None else self.address).partition("/")
        address = _address("address", text)
        masks = [
            mask.strip() for mask in (bits if slash else None, self.netmask) if mask is not None
        ]
        try:
            interfaces = {IPv4Interface((address, mask)) for mask in masks or [old.netmask]}
        except ValueError as error:
            raise NacreError(f"{error}; write it as 255.255.255.0 or 24") from error
        if len(interfaces) > 1:
            raise NacreError(f"the address says /{bits}, but the netmask is {self.netmask}")
        (interface,) = interfaces
        if not 1 <= interface.network.prefixlen <= 30:
            raise NacreError(f"the subnet must be from /1 to /30, not {interface}")
        _check_host("address", address, interface.network)
        return interface


def _new_node(name: str) -> StoredNode:
    return StoredNode(
        name=name,
        address=UNSET,
        netmask=UNSET,
        gateway=UNSET,
        mac=(b"\x02" + secrets.token_bytes(5)).hex(":"),  # Locally administered, unicast.
        key=secrets.token_hex(16),
        secret=secrets.token_hex(16),
    )


def _address(what: str, text: str) -> IPv4Address:
    try:
        return IPv4Address(text.strip())
    except ValueError as error:
        raise NacreError(f"the {what} {text!r} is not an IPv4 address: {error}") from error


def _check_host(what: str, address: IPv4Address, subnet: IPv4Network) -> None:
    if address.is_multicast or address.is_loopback or address.is_reserved or not address.packed[0]:
        raise NacreError(f"the {what} {address} is not one that a machine on a network can have")
    if address in (subnet.network_address, subnet.broadcast_address):
        raise NacreError(f"the {what} {address} stands for the whole subnet {subnet}")


def _gateway(text: str, interface: IPv4Interface) -> str:
    if text.strip().lower() in ("none", UNSET):
        return UNSET
    gateway = _address("gateway", text)
    if gateway not in interface.network or gateway == interface.ip:
        raise NacreError(
            f"the gateway {gateway} is not another machine in the subnet of {interface}; "
            "give one that is, or --gateway none"
        )
    _check_host("gateway", gateway, interface.network)
    return str(gateway)


def _mac(text: str) -> str:
    digits = re.sub(r"[-:.]", "", text.strip())
    if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
        raise NacreError(f"{text!r} is not a MAC address, such as 02:00:00:12:34:56")
    mac = bytes.fromhex(digits)
    if mac[0] & 1 or not any(mac):
        raise NacreError(
            f"the MAC address {mac.hex(':')} is not one that a single machine can have"
        )
    return mac.hex(":")
