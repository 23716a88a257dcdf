"""Boards, their chip family's primitives, and the top level."""
