"""Seeded random programs, as source that both CPython and the compiler take."""

import importlib.util
import random

HEAD = """
from hw.sequencer import *

class Io(Ports):
    fixed = Input(20)
    latch = Output(12, init=5)
    tick = Strobe()
    rx = InStream(32)
    tx = OutStream(32)
    low = OutStream(8)

class Item(Variables):
    p: int = 3
    q: int = 0x12345678

    def bump(self, by):
        self.p += by
        return self.q

io = Io()
items = Records(Item, 4)
lone = Item()
table = Array(8, [1, 2, 0xFFFFFFFF, 77])
WORDS = (5, 0x80000000, 300, 0)
TEXTS = (b"", b"a", b"\\0\\xff seven", b"four")
g = 9
h = 0xDEADBEEF
current = items[1]
"""
TAIL = """
def main():
    for _ in range(3):
        io.tx.put({calls})
    for item in items:
        io.tx.put(item.p)
        io.tx.put(item.q)
    for word in table:
        io.tx.put(word)
    io.tx.put(g ^ h ^ lone.p ^ lone.q ^ current.index ^ io.latch.value)
    io.tick()
"""
EDGES = [0, 0, 1, 1, 2, 3, 15, 16, 255, 256, 2047, 2048, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.functions = []
        self.loops = 0

    def number(self):
        return self.pick([*EDGES, self.random.getrandbits(32), self.random.getrandbits(7)])

    def place(self, depth):
        def index(mask):
            return self.pick([f"{self.value(depth - 1)} & {mask}", "i", "i", "1"])

        return self.pick(
            [lambda: self.pick("abcabcgh")] * 6
            + [
                lambda: self.pick(["lone.p", "current.p", "current.q", "r.p", "r.q"]),
                lambda: self.pick(["io.latch.value", "table[i + 2]", "r.p"]),
                lambda: f"table[{index(7)}]",
                lambda: f"items[{index(3)}].{self.pick('pq')}",
            ]
        )()

    def call(self, depth):
        if not self.functions:
            return f"r.bump({self.value(depth - 1)})"
        name, count = self.pick(self.functions)
        return f"{name}({', '.join(self.value(depth - 1) for _ in range(count))})"

    def value(self, depth):
        if depth <= 0:
            return self.pick([*"abcgh", "r.p", str(self.number()), str(self.number())])

        def v():
            return self.value(depth - self.pick([1, 1, 2]))

        count = self.pick([1, 8, 16, 24, self.random.randrange(34)])
        return self.pick(
            [lambda: f"u32({v()} {self.pick('+-&|^')} {v()})"] * 5
            + [lambda: self.place(depth), lambda: self.value(0)] * 3
            + [
                lambda: f"u32({v()} {self.pick(['<<', '>>'])} {count})",
                lambda: f"rotate_left({v()}, {count})",
                lambda: f"u32({self.pick('~-')}{v()})",
                lambda: f"u32({v()} {self.pick(['* 10', '* 7', '* 2', '// 4', '% 16'])})",
                lambda: f"({v()} if {self.test(depth - 1)} else {v()})",
                lambda: f"({v()} {self.pick(['and', 'or'])} {v()})",
                lambda: f"{self.pick(['min', 'max'])}({v()}, {v()})",
                lambda: f"int({self.test(depth - 1)})",
                lambda: self.pick(["io.rx.get()", "io.fixed.value", "io.rx.get()"]),
                lambda: self.pick([f"WORDS[{v()} & 3]", "len(TEXTS[i])", "TEXTS[i | 2][i]"]),
                lambda: self.call(depth),
            ]
        )()

    def test(self, depth):
        def v():
            return self.value(depth - 1)

        def compare():
            return self.pick(["==", "!=", "<", "<=", ">", ">="])

        def joined():
            return f"({self.test(depth - 1)} {self.pick(['and', 'or'])} {self.test(depth - 1)})"

        return self.pick(
            [lambda: f"({v()} {compare()} {v()})"] * 4
            + [joined] * 2 * (depth > 0)
            + [
                lambda: f"({v()} {compare()} {v()} {compare()} {v()})",
                lambda: f"before({v()}, {v()})",
                lambda: f"(not {v()})",
                lambda: f"({v()} & {self.number()})",
                lambda: f"({v()} >> {self.random.randrange(32)} & {self.pick([1, 3, 256])})",
                lambda: f"({v()} {self.pick(['in', 'not in'])} (0, 3, 4096))",
                lambda: "(r is current)",
            ]
        )()

    def loop(self, depth):
        self.loops += 1
        name = f"n{self.loops}"
        bound = f"{self.value(1)} & 3"
        head = self.pick(
            [
                [f"for {self.pick(['_', 'i', 'a'])} in range({self.pick(['3', '0', '3,0,-2'])}):"],
                [f"for i in range({self.pick([bound, f'1, {bound}', f'{bound}, -1, -1'])}):"],
                [f"for b in {self.pick(['TEXTS[i]', 'WORDS'])}:"],
                ["for r in items:"],
                [f"{name} = 0", f"while {name} < 3 and {self.test(1)}:", f"    {name} += 1"],
            ]
        )
        otherwise = ["else:", *self.block(0)] if self.random.random() < 0.2 else []
        return [*head, *self.block(depth - 1, looping=True), *otherwise]

    def statement(self, depth, looping):
        def branch():
            lines = [f"if {self.test(2)}:", *self.block(depth - 1, looping)]
            for word in self.pick([[], [], ["else"], [f"elif {self.test(1)}", "else"]]):
                lines += [f"{word}:", *self.block(depth - 1, looping)]
            return lines

        def update():
            target, op = self.place(1), self.pick("+-&|^")
            wrap = [f"{target} = u32({target})"] * (len(target) == 1)
            return [f"{target} {op}= {self.pick(['1', self.value(2)])}", *wrap]

        leave = self.pick([f"return {self.value(1)}"] + ["break", "continue"] * looping)
        return self.pick(
            [lambda: [f"{self.place(2)} = {self.value(self.pick([0, 1, 3]))}"], update] * 3
            + [branch, branch, branch, lambda: self.loop(depth)] * (depth > 0)
            + [
                lambda: [f"io.{self.pick(['tx', 'low'])}.put({self.value(2)})"],
                lambda: [f"{self.place(1)} = {self.place(1)} = {self.value(1)}"],
                lambda: [f"a, {self.place(1)} = {self.value(1)}, a"],
                lambda: [f"i = {self.value(1)} & 3"],
                lambda: [self.pick(["r = items[i]", "current = r", "r = current", "pause()"])],
                lambda: [self.call(2)],
                lambda: [f"if {self.test(1)}:", f"    {leave}"],
            ]
        )()

    def block(self, depth, looping=False, size=3):
        statements = (self.statement(depth, looping) for _ in range(self.random.randint(1, size)))
        return [f"    {line}" for lines in statements for line in lines]

    def program(self, functions):
        lines = []
        for n in range(functions):
            count = self.random.randrange(4)
            lines += [f"def f{n}({', '.join('abc'[:count])}):", "    global g, h, current"]
            lines += [f"    {name} = {self.pick(['g', self.number()])}" for name in "abc"[count:]]
            lines += ["    i = g & 3", "    r = current", *self.block(2, size=6)]
            lines.append(f"    return {self.value(2)}")
            self.functions.append((f"f{n}", count))
        calls = (f"{name}({', '.join('gh7'[:count])})" for name, count in self.functions)
        return HEAD + "\n".join(lines) + TAIL.format(calls=" ^ ".join(calls))


class Endless(list):
    """A stream's queue that always has another seeded number."""

    def __init__(self, seed):
        super().__init__([0])
        self.writer = Writer(seed)

    def popleft(self):
        return self.writer.number()


def load(path):
    """A fresh copy of the module at ``path``."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def random_program(folder, seed, functions=3):
    path = folder / f"program_{seed}_{functions}.py"
    path.write_text(Writer(seed).program(functions))
    return connected(path, seed)


def connected(path, seed):
    """A fresh module, whose ``io`` has its inputs and notes in ``sent`` all that is put."""
    module = load(path)
    module.sent = []
    module.io.fixed.value = 0xABCDE
    module.io.rx.queue = Endless(seed)
    module.io.tx.on_write = lambda value: module.sent.append(("tx", value))
    module.io.low.on_write = lambda value: module.sent.append(("low", value))
    return module
