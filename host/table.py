"""The routing table, which boards and CPUs of one cluster are all given."""

import operator
from collections.abc import Mapping
from ipaddress import IPv4Address

from hw.errors import NacreError
from shell.routing.formats import NODES

#: From node ids to IPv4 addresses.
Table = Mapping[int, str | IPv4Address]


def checked_table(table: Table) -> dict[int, str]:
    """``table`` in plain numbers and text, if a board can take it."""
    nodes: dict[str, int] = {}
    for node, given in table.items():
        if not 0 <= operator.index(node) < NODES:
            raise NacreError(f"a node id must be from 0 to {NODES - 1}, not {node}")
        try:
            address = str(IPv4Address(str(given)))
        except ValueError as error:
            raise NacreError(f"node {node} has no IPv4 address: {error}") from None
        if address in nodes:
            raise NacreError(f"nodes {nodes[address]} and {node} both have the address {address}")
        nodes[address] = operator.index(node)
    return {node: address for address, node in nodes.items()}
