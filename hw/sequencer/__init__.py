"""A tiny processor for cold paths, and the compiler that fills its ROM from Python functions."""

from hw.sequencer.compiler import compile_program
from hw.sequencer.emulator import Emulator
from hw.sequencer.gateware import Sequencer
from hw.sequencer.language import (
    Array,
    Input,
    InStream,
    Output,
    OutStream,
    Ports,
    Records,
    Strobe,
    Variables,
    before,
    pause,
    rotate_left,
    u32,
)
from hw.sequencer.program import Program
from hw.sequencer.source import CompileError

__all__ = [
    "Array",
    "CompileError",
    "Emulator",
    "InStream",
    "Input",
    "OutStream",
    "Output",
    "Ports",
    "Program",
    "Records",
    "Sequencer",
    "Strobe",
    "Variables",
    "before",
    "compile_program",
    "pause",
    "rotate_left",
    "u32",
]
