"""The aligner against pybwa's. Here BWA's ``ksw_extend2`` stands in for the board."""

import io
import shutil
from argparse import ArgumentParser
from pathlib import Path

import pysam
import pytest
from pybwa import BwaMemMode

from hw.errors import NacreError
from roles.smith_waterman import bwa
from roles.smith_waterman.aligner.align import align
from roles.smith_waterman.aligner.options import add_options, options_from
from roles.smith_waterman.aligner.oracle import bwa_records, differences
from roles.smith_waterman.aligner.prepare import find_index
from roles.smith_waterman.simulate import write_sample

PAIRS = 1200  # more than a thread has fibres


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"), PAIRS, seed=1)


def parse(flags):
    add_options(parser := ArgumentParser())
    return options_from(parser.parse_args(flags.split()))


def sam(*files, flags="", extend=bwa.extend):
    output = io.BytesIO()
    align(extend, *files, output=output, options=parse(flags))
    return output.getvalue().decode().splitlines()


def records(*files, **more):
    return [line for line in sam(*files, **more) if not line.startswith("@")]


def parsed(lines):
    header = pysam.AlignmentHeader.from_text("\n".join(x for x in lines if x[0] == "@") + "\n")
    return [pysam.AlignedSegment.fromstring(x, header) for x in lines if x[0] != "@"]


@pytest.mark.parametrize(
    ("files", "flags", "options"),
    [
        (1, "-K 7000 -t 3", {}),
        (2, "-t 2", {}),
        (2, "-M -Y", {"short_split_as_secondary": True, "soft_clip_supplementary": True}),
        (2, "-A 2 -O 5,9", {"match_score": 2, "gap_open_penalty": (5, 9)}),
        (1, "-x ont2d -A 2", {"mode": BwaMemMode.ONT2D, "match_score": 2}),
        (1, "-x intractg -w 3", {"mode": BwaMemMode.INTRACTG, "band_width": 3}),
    ],
)
def test_records_are_those_of_bwa(sample, files, flags, options):
    ours = records(*sample[: 1 + files], flags=flags)
    assert len(ours) >= files * PAIRS
    assert differences(ours, bwa_records(*sample[: 1 + files], **options)) == []


def test_the_records_rest_on_the_answers_given(sample):
    batches = []

    def one_too_many(tasks):
        batches.append(len(tasks))
        results = bwa.extend(tasks)
        results["score"] += 1
        return results

    wrong = differences(records(*sample, extend=one_too_many), bwa_records(*sample))
    assert len(wrong) > PAIRS
    assert max(batches) == 512


def test_what_pybwa_gets_wrong_follows_the_sam_specification(sample):
    with pysam.FastxFile(sample[1]) as first, pysam.FastxFile(sample[2]) as second:
        given = {read.name: read for read in [*first, *second]}
    aligned = parsed(sam(*sample))
    for record in aligned:
        assert record.is_read1 != record.is_read2
        read = given[f"{record.query_name}/{1 if record.is_read1 else 2}"]
        kind, size = (record.cigartuples or [(0, 0)])[-1 if record.is_reverse else 0]
        kept = slice(start := size if kind == pysam.CHARD_CLIP else 0, start + record.query_length)
        assert record.get_forward_sequence() == read.sequence[kept]
        assert list(record.get_forward_qualities()) == list(read.get_quality_array()[kept])
    assert any(r.is_reverse and "H" in r.cigarstring for r in aligned if r.is_supplementary)
    assert sum(record.is_proper_pair for record in aligned) > 1.9 * PAIRS

    marked = parsed(sam(*sample, flags="-M"))
    assert [r.is_secondary for r in marked] == [r.is_supplementary for r in aligned]


def test_each_chunk_infers_its_own_insert_size(sample):
    # BWA needs ten pairs to infer from, unless -I tells it.
    def proper(flags):
        return sum(record.is_proper_pair for record in parsed(sam(*sample, flags=flags)))

    assert proper("-K 1800") == 0
    assert proper("-K 1800 -I 300,30") > 1.9 * PAIRS


def test_header_and_read_group(sample):
    lines = sam(*sample[:2], flags=r"-R @RG\tID:%s\tSM:x -H @CO\tnote")
    assert lines[:5] == [
        "@HD\tVN:1.5\tSO:unsorted\tGO:query",
        "@SQ\tSN:chr1\tLN:30000",
        "@SQ\tSN:chr2\tLN:30000",
        "@CO\tnote",
        "@RG\tID:%s\tSM:x",
    ]
    assert lines[5].startswith("@PG\tID:nacre\t")
    assert {record.get_tag("RG") for record in parsed(lines)} == {"%s"}


def test_empty_reads_and_empty_files(sample, tmp_path):
    (reads := tmp_path / "reads.fq").write_text("@a\n\n+\n\n")
    assert records(sample[0], reads) == ["a\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\tAS:i:0\tXS:i:0"]
    reads.write_text("")
    assert records(sample[0], reads) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t 0", "-t must be from 1"),
        ("-E 1,0", "-E must be from 1"),
        ("-A 40", "-B must be from 0 to 127, not 160 as -A makes it"),
        ("-R ID:a", "-R must be one @RG line"),
        (r"-R @RG\tSM:a", "with an ID"),
        (r"-R @RG\tID:a\nread", "one @RG line"),
        ("-p", "-p takes pairs from one file"),
    ],
)
def test_bad_flags_are_named(sample, flags, message):
    with pytest.raises(NacreError, match=message):
        sam(*sample, flags=flags)


@pytest.mark.parametrize("error", [NacreError("the board is dead"), ConnectionResetError("gone")])
def test_a_failing_board_ends_the_run(sample, error):
    def fail(tasks):
        raise error

    with pytest.raises(type(error), match=str(error)):
        sam(*sample, flags="-t 2", extend=fail)


def test_a_bad_read_in_a_late_chunk_is_named(sample, tmp_path):
    (reads := tmp_path / "reads.fq").write_text(sample[1].read_text()[:-20])
    with pytest.raises(NacreError, match=f"line {4 * PAIRS - 3}: the read"):
        sam(sample[0], reads, flags="-K 30000")


def test_an_existing_index_is_used_and_its_faults_are_told(sample, tmp_path):
    for path in Path(find_index(sample[0])).parent.glob("index.*"):
        shutil.copy(path, tmp_path)
    prefix = tmp_path / "index"
    assert records(prefix, sample[1]) == records(*sample[:2])
    assert {path.suffix for path in sample[0].parent.iterdir()} == {".fa", ".fq"}

    prefix.with_suffix(".sa").write_bytes(b"damaged!" * 9)
    with pytest.raises(NacreError, match=r"BWA stopped .*SA-BWT inconsistency"):
        sam(prefix, sample[1])
    prefix.with_suffix(".sa").unlink()
    with pytest.raises(NacreError, match=r"lacks .*index\.sa"):
        sam(prefix, sample[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no sequences"),
        ("@a\nA\n+\nI\n", "line 1: this is FASTQ"),
        (">a\nAC\n>a\nGT\n", "line 3: the sequence a is named twice"),
        (">a\nAC GT\n", "line 2: ' ' is not a base"),
    ],
)
def test_a_bad_reference_is_named(tmp_path, content, message):
    (reference := tmp_path / "ref.fa").write_text(content)
    with pytest.raises(NacreError, match=message):
        find_index(reference)
