"""The management core's limits, events and readings."""

from enum import IntEnum

from amaranth.lib.data import StructLayout

from shell.role import FAULTS

SHELL_VERSION = 2
#: The request line and the headers. A browser sends about 700 bytes, and its cookies.
MAX_HEAD_BYTES = 16384
MAX_BODY_BYTES = 4096
#: Requests that can be under way at once.
CONNECTIONS = 8
RECORDER_EVENTS = 32
#: Degrees Celsius, as a magnitude and a sign.
TEMPERATURE = StructLayout({"degrees": 8, "negative": 1, "measured": 1})


class Event(IntEnum):
    """What the flight recorder keeps. The gateware reports those from ``LINK_DOWN`` on."""

    BOOT = 0
    ADDRESS_STATIC = 1
    ADDRESS_LEASED = 2
    LINK_LOCAL = 3
    ADDRESS_LOST = 4
    NODE_ID = 5
    ROUTING = 6
    NEW_TENANT = 7
    ROLE_START = 8
    ROLE_RESET = 9
    REGISTER_WRITE = 10
    LINK_DOWN = 11
    LINK_UP = 12
    ROLE_STALLED = 13
    ROLE_FLOODED = 14
    ROLE_TRUNCATED = 15
    ROLE_BAD_LENGTH = 16


FAULT_EVENTS = {name: Event[name.upper()] for name in FAULTS.members}
