"""Prints the table of docs/performance.md. Run it on an idle machine.

python benchmarks/speed.py [ROW]...
"""

import sys

from timing import HEADER

from tfinv.backend import prefer_onednn
from tfinv.cli.quiet import hide_library_logs


def main(names: list[str]) -> None:
    hide_library_logs()
    prefer_onednn()  # as `train` and `evaluate` do

    import commands
    import layer_speed
    import measuring
    import rotation_speed

    every = (
        *(measuring.sweep, measuring.evaluate),
        *(layer_speed.blur, layer_speed.routing, layer_speed.augmentation),
        *(rotation_speed.rotation, rotation_speed.rotation_export),
        *(commands.train, commands.start),
    )
    rows = {row.__name__: row for row in every}
    if set(names) - rows.keys():
        raise SystemExit(f"The rows are: {', '.join(rows)}")
    print(HEADER)
    for name in names or rows:
        rows[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
