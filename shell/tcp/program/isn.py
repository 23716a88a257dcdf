"""The keyed hash behind initial sequence numbers (RFC 6528)."""

from hw.sequencer import rotate_left, u32

_LENGTH_BLOCK = 8 << 24
_FINAL_BLOCK = 3


def half_siphash(a: int, b: int, word: int, following: int) -> int:
    """HalfSipHash-2-4, keyed by ``a`` and ``b``, of the eight bytes in two little-endian words."""
    c = a ^ 0x6C79_6765
    d = b ^ 0x7465_6462
    # The four final rounds are two more blocks, of zeros, so that one loop serves for all.
    for block in range(_FINAL_BLOCK + 2):
        if block == _FINAL_BLOCK:
            c ^= 0xFF
        d ^= word
        for _ in range(2):
            a = u32(a + b)
            b = rotate_left(b, 5) ^ a
            c = u32(c + d)
            d = rotate_left(d, 8) ^ c
            a = u32(rotate_left(a, 16) + d)
            d = rotate_left(d, 7) ^ a
            c = u32(c + b)
            b = rotate_left(b, 13) ^ c
            c = rotate_left(c, 16)
        a ^= word
        word = following
        following = 0 if block else _LENGTH_BLOCK
    return b ^ d
