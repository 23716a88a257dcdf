"""The default build of every board. Run it again to resume: each finished step is in the cache.

python -m benchmarks.boards [BOARD]...
"""

import sys
from collections.abc import Sequence

from hw import plugins
from hw.build import DEFAULT_ROLE, find_target, implement
from hw.errors import NacreError
from hw.flow.progress import ConsoleProgress
from hw.flow.report import make_report


def measure(boards: Sequence[str] = (), role: str = DEFAULT_ROLE) -> dict[str, float | str]:
    """Each board's use and clocks. It writes no bitstream, so the user's keys are left alone."""
    figures: dict[str, float | str] = {}
    failures = []
    progress = ConsoleProgress()
    for board in boards or plugins.names("board"):
        progress.note(f"Building {role} for {board}")
        try:
            blueprint = find_target(board).blueprint(role, {})
            report = make_report(implement(blueprint, progress=progress), blueprint.parameters)
        except NacreError as error:
            failures.append(f"{board}: {error}")  # The other boards still get their turn.
            continue
        if size := blueprint.size_parameter:
            figures[f"{board} {size}"] = report["parameters"][size]
        figures[f"{board} seed"] = report["seed"]
        for part, used in report["parts"].items():
            figures |= {f"{board} {part} ({name})": count for name, count in used.items()}
        for name, clock in report["clocks"].items():
            figures[f"{board} {name} clock (MHz)"] = clock["target_mhz"]
            figures[f"{board} {name} clock closes at (MHz)"] = clock["achieved_mhz"]
    if failures:
        raise NacreError("\n".join(failures))
    return figures


if __name__ == "__main__":
    try:
        for figure, value in measure(sys.argv[1:]).items():
            print(f"{figure}: {value}")
    except NacreError as failure:
        sys.exit(f"error: {failure}")
