"""A faulty network between a client and a virtual board, on loopback."""

import random
import select
import socket
import threading
import time
from collections import Counter
from dataclasses import replace

#: A reordered datagram waits for up to this many others, or this long if none come.
LONGEST_OVERTAKING, HOLD_SECONDS = 4, 0.05


class Relay:
    """Loses, repeats and reorders each a share ``rate`` of the datagrams, in both directions."""

    def __init__(self, info, info_file, rate=0.0, seed=0):
        self.rate, self.cut, self.faults = rate, False, Counter()
        self.info_file = info_file
        self._random = random.Random(seed)
        self._front, self._back = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        for end in (self._front, self._back):
            end.bind(("127.0.0.1", 0))
        self._peers = {self._back: (info.host, info.port)}
        replace(info, port=self._front.getsockname()[1]).write(info_file)
        self._stopped = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped = True
        self._thread.join()
        self._front.close()
        self._back.close()

    def _happens(self, fault, way):
        happens = self._random.random() < self.rate
        self.faults[fault, way] += happens
        return happens

    def _run(self):
        ways = {self._front: ("request", self._back), self._back: ("reply", self._front)}
        held = []
        while not self._stopped:
            for source in select.select(list(ways), [], [], HOLD_SECONDS)[0]:
                datagram, self._peers[source] = source.recvfrom(2048)
                way, sink = ways[source]
                if self.cut or self._happens("lost", way):
                    continue
                for entry in held:
                    entry[0] -= entry[2] is sink
                for _ in range(1 + self._happens("repeated", way)):
                    if self._happens("reordered", way):
                        wait = self._random.randint(1, LONGEST_OVERTAKING)
                        held.append([wait, time.monotonic() + HOLD_SECONDS, sink, datagram])
                    else:
                        sink.sendto(datagram, self._peers[sink])
            for entry in list(held):
                wait, due, sink, datagram = entry
                if wait <= 0 or time.monotonic() > due:
                    held.remove(entry)
                    sink.sendto(datagram, self._peers[sink])
