"""Prints every figure in the docs. Run it again to resume: finished builds are in the cache.

python -m benchmarks [TOPIC]...
"""

import importlib
import pkgutil
import sys

import benchmarks
from hw.errors import NacreError


def main(wanted: list[str]) -> None:
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    topics = {name: module for name, module in modules.items() if hasattr(module, "measure")}
    if unknown := set(wanted) - topics.keys():
        sys.exit(f"error: no benchmark {min(unknown)!r}; choose from {', '.join(topics)}")

    failed = []
    for name in wanted or topics:
        print(f"\n== {name}", flush=True)
        try:
            for figure, value in topics[name].measure().items():
                print(f"{figure}: {value}", flush=True)
        except NacreError as error:
            print(f"error: {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"error: these benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
