"""Describes the shape of a port in JSON, and converts between its bits and plain Python values."""

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Shape
from amaranth.lib import data

Description = dict[str, Any]


def describe(shape: Any) -> Description:
    """What :func:`pack` and :func:`unpack` need to know about an Amaranth shape."""
    plain = Shape.cast(shape)
    description: Description = {"width": plain.width, "signed": plain.signed}
    try:
        layout = data.Layout.cast(shape)
    except TypeError:
        return description
    description["fields"] = [(key, field.offset, describe(field.shape)) for key, field in layout]
    description["array"] = isinstance(layout, data.ArrayLayout)
    return description


def pack(description: Description, value: Any) -> int:
    """The bits of an integer or enumeration, a dict for a struct, or a sequence for an array."""
    value = getattr(value, "value", value)
    width = description["width"]
    if "fields" not in description or isinstance(value, int):
        lowest = -(1 << width - 1) if description["signed"] else 0
        if not lowest <= value < lowest + (1 << width):
            raise ValueError(f"{value} does not fit in {width} bits")
        return int(value) % (1 << width)
    fields = {key: (offset, field) for key, offset, field in description["fields"]}
    bits = 0
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if key not in fields:
            raise ValueError(f"the payload has no field {key!r}, only {list(fields)}")
        offset, field = fields[key]
        bits |= pack(field, item) << offset
    return bits


def unpack(description: Description, bits: int) -> Any:
    """The inverse of :func:`pack`."""
    width = description["width"]
    bits %= 1 << width
    if "fields" not in description:
        return bits - (bits >> width - 1 << width) if description["signed"] else bits
    values = {key: unpack(field, bits >> offset) for key, offset, field in description["fields"]}
    return list(values.values()) if description["array"] else values
