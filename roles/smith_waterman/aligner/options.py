"""The options of ``bwa mem``, and what BWA makes of them."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hw.errors import NacreError

MAX_THREADS = 256
_CHUNK_BASES_PER_THREAD = 10_000_000
_LARGEST = 2**31 - 1

_LONG_READS = {"b": 1, "o_del": 1, "e_del": 1, "o_ins": 1, "e_ins": 1, "split_factor": 10.0}
_LONG_READS |= {"pen_clip5": 0, "pen_clip3": 0}
_PRESETS = {
    "intractg": {"b": 9, "o_del": 16, "o_ins": 16, "pen_clip5": 5, "pen_clip3": 5},
    "pacbio": _LONG_READS | {"min_chain_weight": 40, "min_seed_len": 17},
    "ont2d": _LONG_READS | {"min_chain_weight": 20, "min_seed_len": 14},
}
_PRESETS["pbref"] = _PRESETS["pacbio"]
#: BWA's defaults for the settings that it multiplies by the match score.
_SCALED = {"b": 4, "T": 30, "o_del": 6, "e_del": 1, "o_ins": 6, "e_ins": 1, "zdrop": 100}
_SCALED |= {"pen_clip5": 5, "pen_clip3": 5, "pen_unpaired": 17}
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}


def _numbers(kind: type, most: int) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            values = [kind(part) for part in text.split(",", most - 1)]
        except ValueError:
            form = f"1 to {most} numbers with commas between" if most > 1 else "a number"
            raise ArgumentTypeError(f"{text!r} is not {form}") from None
        return tuple(values) if len(values) > 1 else values[0]

    return parse


def _number(
    flag: str, about: str, sets: str, low: int = 0, high: int = 1_000_000, kind: type = int
) -> Any:
    """An option that gives the fields of BWA's ``mem_opt_t`` that ``sets`` names."""
    count = max(len(sets.split()), 1)
    name = "N" if kind is int else "X"
    argument = {"type": _numbers(kind, count), "metavar": name + f"[,{name}]" * (count - 1)}
    about_it = {"flag": flag, "help": about, "sets": sets.split(), "range": (low, high)}
    return field(default=None, metadata=about_it | {"argument": argument})


def _switch(flag: str, about: str, bits: int = 0) -> Any:
    """An option that sets ``bits`` in ``mem_opt_t.flag``."""
    metadata = {"flag": flag, "help": about, "bits": bits, "argument": {"action": "store_true"}}
    return field(default=False, metadata=metadata)


def _other(flag: str, about: str, **argument: Any) -> Any:
    return field(default=None, metadata={"flag": flag, "help": about, "argument": argument})


@dataclass(frozen=True)
class Options:
    """One field for each flag of ``bwa mem``. ``None`` leaves the choice to BWA."""

    threads: int | None = _number("-t", "threads [1]", "n_threads", 1, MAX_THREADS)
    chunk: int | None = _number("-K", "bases in a chunk [10 million a thread]", "", 1, _LARGEST)
    interleaved: bool = _switch("-p", "neighbouring reads of the same name are pairs")
    read_group: str | None = _other("-R", r"such as '@RG\tID:a\tSM:b'", metavar="LINE")
    header: Sequence[str] | None = _other(
        "-H", "a header line, or a file of them", metavar="LINE", action="append"
    )
    preset: str | None = _other("-x", "settings for long reads or contigs", choices=list(_PRESETS))

    match: int | None = _number("-A", "match score; scales -TdBOELU unless given [1]", "a", 1, 127)
    mismatch: int | None = _number("-B", "mismatch penalty [4]", "b", 0, 127)
    gap_open: int | tuple[int, int] | None = _number(
        "-O", "for deletions, insertions [6,6]", "o_del o_ins"
    )
    gap_extend: int | tuple[int, int] | None = _number(
        "-E", "for deletions, insertions [1,1]", "e_del e_ins", 1, 1000
    )
    clip: int | tuple[int, int] | None = _number(
        "-L", "penalty for clipping the 5', 3' end [5,5]", "pen_clip5 pen_clip3"
    )
    unpaired: int | None = _number("-U", "penalty for an unpaired pair [17]", "pen_unpaired")
    min_score: int | None = _number("-T", "least score to output [30]", "T")
    band: int | None = _number("-w", "band width [100]", "w")
    zdrop: int | None = _number("-d", "z-drop; 0 turns it off [100]", "zdrop")

    min_seed: int | None = _number("-k", "least seed length [19]", "min_seed_len", 1)
    reseed: float | None = _number(
        "-r", "look within seeds longer than X times -k [1.5]", "split_factor", kind=float
    )
    third_round: int | None = _number(
        "-y", "occurrences in seeding's third round [20]", "max_mem_intv"
    )
    max_occurrences: int | None = _number("-c", "most hits of a seed [500]", "max_occ", 1, _LARGEST)
    drop_ratio: float | None = _number(
        "-D", "drop chains under X of an overlapping one [0.5]", "drop_ratio", kind=float
    )
    min_chain: int | None = _number("-W", "least seeded bases in a chain [0]", "min_chain_weight")
    rescues: int | None = _number("-m", "most rounds of mate rescue [50]", "max_matesw")
    insert_size: float | tuple[float, ...] | None = _other(
        "-I", "of FR pairs [inferred]", type=_numbers(float, 4), metavar="MEAN[,SD[,MAX[,MIN]]]"
    )
    no_rescue: bool = _switch("-S", "skip mate rescue", 0x20)
    no_pairing: bool = _switch("-P", "skip pairing", 0x4)
    ignore_alt: bool = _switch("-j", "treat ALT contigs as primary")

    mark_secondary: bool = _switch("-M", "mark shorter split hits as secondary", 0x10)
    soft_clip: bool = _switch("-Y", "soft-clip supplementary alignments", 0x200)
    all_hits: bool = _switch("-a", "output all hits of unpaired reads", 0x8)
    comments: bool = _switch("-C", "append each read's comment")
    reference_tag: bool = _switch("-V", "give the reference's description in XR", 0x100)
    primary_5: bool = _switch("-5", "of a split hit, the 5' part is primary; implies -q", 0x1800)
    keep_mapq: bool = _switch("-q", "keep the MAPQ of supplementary alignments", 0x1000)
    xb: bool = _switch("-u", "output XB, with scores, in place of XA", 0x2000)
    xa_hits: int | tuple[int, int] | None = _number(
        "", "bwa's -h: most hits in XA [5,200]", "max_XA_hits max_XA_hits_alt"
    )
    xa_ratio: float | None = _number(
        "-z", "least share of the best score in XA [0.8]", "XA_drop_ratio", kind=float
    )
    verbosity: int | None = _number("-v", "3 shows BWA's own log [2]", "", 0, 3)

    def __post_init__(self) -> None:
        if self.preset not in (None, *_PRESETS):
            raise NacreError(f"-x must be one of {', '.join(_PRESETS)}, not {self.preset!r}")
        settings = self.settings()
        for option in fields(self):
            if bounds := option.metadata.get("range"):
                values = [settings.get(name) for name in option.metadata["sets"]]
                for value in values or [getattr(self, option.name)]:
                    if value is not None and not bounds[0] <= value <= bounds[1]:
                        given = getattr(self, option.name) is not None
                        raise NacreError(
                            f"{option.metadata['flag'] or option.name} must be from {bounds[0]} "
                            f"to {bounds[1]:,}, not {value}{'' if given else ' as -A makes it'}"
                        )
        if self.insert_size is not None and not all(0 <= x < 1e8 for x in _tuple(self.insert_size)):
            raise NacreError("-I must be sizes from 0 to 100,000,000")
        group = _unescape(self.read_group or "")
        if self.read_group is not None and not (
            re.fullmatch(r"@RG\t[^\r\n]*", group) and self.read_group_id
        ):
            raise NacreError(r"-R must be one @RG line with an ID, such as '@RG\tID:a\tSM:b'")

    def settings(self) -> dict[str, float]:
        """The fields of ``mem_opt_t`` that differ from BWA's defaults, or may."""
        # As in BWA, a preset takes the place of scaling by the match score.
        scaled = {name: value * (self.match or 1) for name, value in _SCALED.items()}
        settings: dict[str, Any] = {"flag": 0} | _PRESETS.get(self.preset or "", scaled)
        for option in fields(self):
            value = getattr(self, option.name)
            if value:
                settings["flag"] |= option.metadata.get("bits", 0)
            if value is not None:
                settings.update(
                    zip(option.metadata.get("sets", ()), _tuple(value) * 2, strict=False)
                )
        return settings

    @property
    def chunk_bases(self) -> int:
        return self.chunk or _CHUNK_BASES_PER_THREAD * (self.threads or 1)

    @property
    def read_group_id(self) -> str:
        found = re.search(r"\tID:([^\t]*)", _unescape(self.read_group or ""))
        return found[1] if found else ""

    def insert_sizes(self) -> tuple[float, float, int, int] | None:
        """The mean, deviation, greatest and least of ``-I``, with BWA's defaults filled in."""
        if self.insert_size is None:
            return None
        given = dict(enumerate(_tuple(self.insert_size)))
        mean = given[0]
        deviation = given.get(1, mean * 0.1)
        high, low = given.get(2, mean + 4 * deviation), given.get(3, max(mean - 4 * deviation, 1))
        return mean, deviation, int(high + 0.499), int(low + 0.499)

    def header_lines(self) -> list[str]:
        """What ``-H`` and ``-R`` add to the header."""
        texts = [
            text if text.startswith("@") else Path(text).read_text("utf-8-sig", "replace")
            for text in self.header or ()
        ]
        lines = re.split(r"[\r\n]+", _unescape("\n".join([*texts, self.read_group or ""])))
        return [line for line in lines if line.startswith("@")]


def _tuple(value: Any) -> tuple:
    return value if isinstance(value, tuple) else (value,)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], ""), text)


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("as in bwa mem")
    for option in fields(Options):
        about = option.metadata
        flag = about["flag"] or "--" + option.name.replace("_", "-")
        group.add_argument(flag, dest=option.name, help=about["help"], **about["argument"])


def options_from(args: Namespace) -> Options:
    return Options(**{option.name: getattr(args, option.name) for option in fields(Options)})
