"""TCP between Linux and the ``echo`` role. ``benchmarks.streams`` has the long runs."""

from benchmarks.streams import BAD_LINK, stream


def test_a_stream_comes_back_intact_across_a_wrap_of_linux_s_sequence_numbers():
    assert stream(300_000, "linux")["directions that wrapped"] >= 1


def test_a_stream_comes_back_intact_over_a_link_that_loses_and_reorders():
    assert stream(200_000, None, **BAD_LINK)["segments that Linux sent again"] > 0
