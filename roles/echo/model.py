"""What the ``echo`` role computes."""


def echo(request: bytes) -> bytes:
    """The reply to ``request``."""
    return request
