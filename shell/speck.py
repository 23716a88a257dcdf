"""The key schedule of the block cipher Speck64/128. The management core runs the rounds."""

ROUNDS = 27
_MASK = 0xFFFF_FFFF


def round_keys(key: bytes) -> list[int]:
    """The schedule of 16 bytes, written as the cipher's paper writes a key: highest word first."""
    current, *others = (int.from_bytes(key[n : n + 4]) for n in (12, 8, 4, 0))
    keys = []
    for n in range(ROUNDS):
        keys.append(current)
        word = others.pop(0)
        others.append(((word >> 8 | word << 24) + current & _MASK) ^ n)
        current = (current << 3 | current >> 29) & _MASK ^ others[-1]
    return keys
