"""Puts replies together from fragments, and finds those that were lost.

A role with state has lost fragments replayed by the board. A stateless one is asked again.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from host.batch import Batch
from host.sender import MASK, distance
from hw.errors import NacreError
from shell.protocol import MAX_REPLY_BYTES, PAYLOAD_BYTES, TAG

#: A gap counts as a loss, not as reordering, once this many later datagrams have come.
REORDERING = 3

_LAST_FRAGMENT = MAX_REPLY_BYTES // PAYLOAD_BYTES - 1
_TAG_BYTES = TAG.size


class Job:
    """A batch of requests on its way."""

    def __init__(self, requests: Batch, progress: Callable[[int], object] | None = None) -> None:
        self.data = requests.data.data
        self.offsets: list[int] = requests.offsets.tolist()
        self.replies = [b""] * len(requests)
        #: How many requests have been started, answered, and told to ``progress``.
        self.started = self.answered = self.reported = 0
        self.progress = progress
        self.future: Future[Batch] = Future()


#: A job and the index of one of its requests.
Request = tuple[Job, int]


class Replies:
    """The replies that a session is owed."""

    def __init__(self) -> None:
        #: Requests by their number in the session.
        self.owed: dict[int, Request] = {}
        self.asked = 0
        #: Requests to send again.
        self.again: deque[Request] = deque()
        #: Bytes that the board need no longer keep.
        self.released = 0
        self.wants_replay = False

    def take(self, message: int, fragment: int, last: int, payload: bytes) -> bool:
        """Takes a fragment, and tells whether it was news."""
        raise NotImplementedError

    def drained(self, finished: int) -> None:
        """The board had nothing more to send after ``finished`` replies, modulo 65,536."""
        raise NotImplementedError

    def replaying(self) -> None:
        """What is missing now has been asked for."""
        self.wants_replay = False

    def _check(self, message: int, fragment: int, last: int) -> None:
        if distance(self.asked, message) >= 0:
            raise NacreError(
                f"the role sent reply {message + 1} after {self.asked} requests; "
                "a role must end one packet for each request"
            )
        if fragment == _LAST_FRAGMENT and not last:
            raise NacreError(f"the role sent a reply of more than {MAX_REPLY_BYTES:,} bytes")


class Replayed(Replies):
    """Takes fragments in order, holding those that come early."""

    def __init__(self) -> None:
        super().__init__()
        self._message = 0
        self._parts: list[bytes] = []
        self._early: dict[tuple[int, int], tuple[int, bytes]] = {}
        self._overtaken = 0

    def take(self, message: int, fragment: int, last: int, payload: bytes) -> bool:
        parts = self._parts
        if not last or message not in self.owed:
            self._check(message, fragment, last)
        if message != self._message or fragment != len(parts):
            return self._hold(message, fragment, last, payload)
        self._overtaken = 0
        self.wants_replay = False
        while True:
            self.released += len(payload) + _TAG_BYTES
            parts.append(payload)
            if last:
                job, index = self.owed.pop(message)
                job.replies[index] = b"".join(parts)
                job.answered += 1
                parts.clear()
                self._message = message = (message + 1) & MASK
            if not self._early or (message, len(parts)) not in self._early:
                return True
            last, payload = self._early.pop((message, len(parts)))

    def _hold(self, message: int, fragment: int, last: int, payload: bytes) -> bool:
        if (distance(self._message, message), fragment) < (0, len(self._parts)):
            return False
        self._overtaken += 1
        self.wants_replay |= self._overtaken >= REORDERING
        news = (message, fragment) not in self._early
        self._early[message, fragment] = last, payload
        return news

    def drained(self, finished: int) -> None:
        missing = (finished - self._message) & 0xFFFF
        self.wants_replay |= bool(self._early) or 0 < missing <= len(self.owed)

    def replaying(self) -> None:
        super().replaying()
        self._overtaken = 0


class Rerun(Replies):
    """Takes replies in any order. The fragments of all runs of a request add up to its reply."""

    def __init__(self) -> None:
        super().__init__()
        #: Every earlier run is answered, or given up for lost.
        self._oldest = 0
        self._parts: dict[Request, dict[int, bytes]] = {}
        self._counts: dict[Request, int] = {}

    def take(self, message: int, fragment: int, last: int, payload: bytes) -> bool:
        request = self.owed.get(message)
        if request is None or not last:
            self._check(message, fragment, last)
        if request is None:
            return False
        reply = payload if last and not fragment else self._merge(request, fragment, last, payload)
        if reply:
            del self.owed[message]
            job, index = request
            job.replies[index] = reply
            job.answered += 1
            if message == self._oldest:
                self._oldest = (message + 1) & MASK
                return True
        self._give_up(distance(self._oldest, message) + 1 - REORDERING)
        return True

    def _merge(self, request: Request, fragment: int, last: int, payload: bytes) -> bytes:
        parts = self._parts.setdefault(request, {})
        parts[fragment] = payload
        if last:
            self._counts[request] = fragment + 1
        if len(parts) != self._counts.get(request):
            return b""
        del self._parts[request], self._counts[request]
        return b"".join(parts[number] for number in sorted(parts))

    def drained(self, finished: int) -> None:
        count = (finished - self._oldest) & 0xFFFF
        if count <= distance(self._oldest, self.asked):
            self._give_up(count)

    def _give_up(self, count: int) -> None:
        for _ in range(count):
            if request := self.owed.pop(self._oldest, None):
                self.again.append(request)
            self._oldest = (self._oldest + 1) & MASK
        while self._oldest not in self.owed and self._oldest != self.asked & MASK:
            self._oldest = (self._oldest + 1) & MASK
