import textwrap

import pytest

from hw.sequencer import CompileError, Emulator, compile_program
from tests.hw.sequencer.programs import HEAD, load, random_program


def module_of(folder, body, before=""):
    path = folder / "program.py"
    main = textwrap.indent(f"global g, h\na = io.rx.get()\n{body}\nio.tick()", "    ")
    path.write_text(f"{HEAD}\n{textwrap.dedent(before)}\ndef main():\n{main}\n")
    return load(path)


def run(module, program, image=None):
    emulator = Emulator(program, image)
    assert emulator.run(10**7, lambda: module.io.tick.count)
    return emulator


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_do_what_python_does(tmp_path, seed):
    python, module = (random_program(tmp_path, seed, 1 + seed % 5) for _ in range(2))
    python.main()
    run(module, compile_program(module.main, module.io))
    assert module.sent == python.sent


@pytest.mark.parametrize("seed", range(2))
def test_a_program_is_squeezed_into_a_smaller_rom(tmp_path, seed):
    python, module = (random_program(tmp_path, seed, 8) for _ in range(2))
    python.main()
    limit = compile_program(module.main, module.io).words - 2
    program = compile_program(module.main, module.io, rom_words=limit)
    run(module, program)
    assert program.words <= limit and module.sent == python.sent
    with pytest.raises(CompileError, match=r"takes \d+ words, and the ROM has 20"):
        compile_program(module.main, module.io, rom_words=20)


def test_objects_closures_and_constants_are_resolved_at_build_time(tmp_path):
    before = """
        def scaled(by):
            def scale(value, extra=2):
                if by == 0:
                    return value / 3
                return value * by + extra
            return scale

        class Log:
            def __init__(self, port):
                self.port, self.totals = port, Item()

            @property
            def total(self):
                return self.totals.p

            def write(self, text, through):
                for byte in text:
                    self.port.put(through(byte))
                    self.totals.p += 1

        log, triple = Log(io.tx), scaled(3)
    """
    body = """
log.write(f"{len(items)}!".encode(), triple)
a, b = log.total, a
for value in (sum(n * n for n in range(4)), ord("A")):
    io.tx.put(triple(extra=b, value=value) + a)
"""
    module = module_of(tmp_path, body, before)
    module.io.rx.queue.append(1000)
    emulator = run(module, compile_program(module.main, module.io))
    assert list(module.io.tx.queue) == [158, 101, 1047, 1200]
    assert emulator.read(module.log.totals, "p") == 5


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("g = a * a", "need a constant"),
        ("g = 1 << a", "need a constant"),
        ("g = a // 3", "power of two"),
        ("g = 1 << 32", "does not fit 32 bits"),
        ("g = a + 0.5", "0.5 is not a number"),
        ("g = [a, 1][0]", "List is not in the language"),
        ("g = (b := a)", "NamedExpr is not in the language"),
        ("g = abs(a)", "abs cannot be called at run time"),
        ("g = sum(table)", "sum cannot be called at run time"),
        ("g = max([word for word in table])", "constants only"),
        ("g = unknown", "unknown has no value"),
        ("g = a.p", "a number has no attribute p"),
        ("g = items[a]", "numbers or one set's records"),
        ("g = table[8]", "out of range"),
        ("g = bytes(256)", "at most 255 bytes"),
        ("g = io.tick()", "has no result"),
        ("g = Io().fixed.value", "none of the Ports"),
        ("io.fixed.value = 1", "fixed is an input"),
        ("lone.other = 1", "has no attribute 'other'"),
        ("items.members = a", "is not a variable"),
        ("raise ValueError", "Raise is not in the language"),
        ("assert len(items) == 5", "does not hold"),
        ("main()", "main is recursive"),
    ],
)
def test_what_is_outside_the_language_is_refused_with_its_line(tmp_path, body, reason):
    module = module_of(tmp_path, body)
    line = (tmp_path / "program.py").read_text().splitlines().index(f"    {body}") + 1
    with pytest.raises(CompileError, match=f"program.py:{line}: .*{reason}") as caught:
        compile_program(module.main, module.io)
    assert str(caught.value).endswith(body)


@pytest.mark.parametrize(
    ("before", "body", "reason"),
    [
        ("big = Array(513)", "big[a] = 1", "the data take 513 words"),
        ("x, y = Array(4, at=0), Array(4, at=3)", "x[a] = y[a]", "no room for 4 words at [03]"),
        (
            "def f0(): io.tx.put(1)\n"
            + "".join(f"def f{n + 1}(): f{n}(); f{n}(); io.tick()\n" for n in range(20)),
            "f20()",
            r"calls nest \d+ deep, and the stack holds 16",
        ),
    ],
)
def test_limits_are_named(tmp_path, before, body, reason):
    module = module_of(tmp_path, body, before)
    with pytest.raises(CompileError, match=reason):
        compile_program(module.main, module.io)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("g = 7", 1),
        ("g += 1", 1),
        ("g |= 0x300", 2),
        ("g = h + lone.p", 3),
        ("g = h >> 12", 3),
        ("io.low.put(h >> 24)", 3),
        ("if g == 200:\n    h = 1\nelif g & 4:\n    h = 2", 6),
        ("current.p = 1\ncurrent.q += 1", 3),
        ("if len(items) > 4:\n    g = h", 0),
        ("b = 5\nc = b + g\nh = c", 3),
    ],
)
def test_common_statements_are_short(tmp_path, body, words):
    sizes = []
    for text in ("pass", body):
        folder = tmp_path / str(len(sizes))
        folder.mkdir()
        module = module_of(folder, text, "def move():\n    global current")
        sizes.append(compile_program(module.main, module.io).words)
    assert sizes[1] - sizes[0] == words


def test_a_full_stream_holds_the_program(tmp_path):
    module = module_of(tmp_path, "io.tx.put(a)")
    emulator = Emulator(compile_program(module.main, module.io))
    module.io.tx.room = False
    module.io.rx.queue.append(5)
    assert not emulator.run(1000, lambda: module.io.tick.count)
    module.io.tx.room = True
    assert emulator.run(30, lambda: module.io.tick.count) and list(module.io.tx.queue) == [5]


def test_data_can_be_replaced_after_compiling(tmp_path):
    module = module_of(tmp_path, "io.tx.put(key[a] ^ h)", "key = Array(2, at=7)")
    program = compile_program(module.main, module.io)
    image = program.image({module.key: [1, 0x01020304]})
    assert image[32:36] == b"\4\3\2\1"
    module.io.rx.queue.append(1)
    run(module, program, image)
    assert list(module.io.tx.queue) == [0xDEADBEEF ^ 0x01020304]
