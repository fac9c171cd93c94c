"""Print the benchmark's tables as Markdown. Every ratio compares two runs from the same invocation."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scripts.bench import (
    against_crowd_kit,
    classes,
    commands,
    deciding,
    estimates,
    interfaces,
    on_spark,
    quality,
    text_quality,
)
from scripts.bench.data import DATA
from scripts.bench.logs import Logs
from scripts.bench.runs import Runs
from scripts.bench.tables import Rows, print_table
from scripts.grid import (
    cells,
    doubts,
    gold_needed,
    labels,
    ratings,
    reviews,
    rings,
    sets,
    slices,
    texts,
    values,
)
from scripts.grid import estimates as estimate_grid

SPEED_TABLES: dict[str, Callable[[Runs], Rows]] = {
    "floors": on_spark.floors,
    "crowd-kit": against_crowd_kit.the_command,
    "engines": commands.engines,
    "label-speed": against_crowd_kit.label_calls,
    "pandas": against_crowd_kit.text_calls,
    "in-process": against_crowd_kit.same_embeddings,
    "decisions": commands.decisions,
    "fusion": commands.fusion,
    "variations": on_spark.variations,
    "shapes": on_spark.shapes,
    "scale": on_spark.scale,
    "executors": on_spark.executors,
    "small-interfaces": interfaces.small,
    "large-interfaces": interfaces.large,
}

# These tables of quality are simulated. The others need the public data sets.
QUALITY_TABLES: dict[str, Callable[[], Rows]] = {
    "raters": quality.raters,
    "label-grid": partial(cells.summary, labels.GRIDS | sets.GRIDS | values.GRIDS),
    "rating-grid": partial(cells.summary, ratings.GRIDS),
    "text-grid": partial(cells.summary, texts.GRIDS),
    "ring-grid": rings.rings,
    "screening-grid": ratings.screening,
    "gold-needed": gold_needed.settled,
    "doubts": doubts.reasons,
    "slices": slices.intervals,
    "slice-alarms": slices.false_alarms,
    "classes": classes.simulated,
    "review-grid": reviews.fairness,
    "estimate-grid": estimate_grid.summary,
}
# These give each cell of a grid a row. They are long, so they are printed only if they are named.
CELL_TABLES: dict[str, Callable[[], Rows]] = {
    "label-cells": partial(cells.every_cell, labels.GRIDS | sets.GRIDS | values.GRIDS),
    "rating-cells": partial(cells.every_cell, ratings.GRIDS),
    "text-cells": partial(cells.every_cell, texts.GRIDS),
    "ring-cells": rings.every_ring_cell,
}
if DATA.is_dir():
    QUALITY_TABLES |= {
        "attacks": partial(text_quality.attacks, DATA),
        "transcriptions": partial(text_quality.transcriptions, DATA),
        "translations": partial(text_quality.translations, DATA),
        "estimates": partial(estimates.without_gold, DATA),
        "audits": partial(estimates.with_gold, DATA),
        "relabelling": partial(deciding.relabelling, DATA),
        "reviews": partial(deciding.reviews, DATA),
        "labels": partial(quality.labels, DATA),
        "public-classes": partial(classes.public, DATA),
        "quizzes": partial(quality.quizzes, DATA),
        "ratings": partial(quality.ratings, DATA),
    }

TABLE_NAMES = (*SPEED_TABLES, *QUALITY_TABLES, *CELL_TABLES)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument(
        "tables",
        nargs="*",
        metavar="TABLE",
        help=f"any of {', '.join(TABLE_NAMES)} (default: all but cells)",
    )
    parser.add_argument("--answers", type=int, default=1_000_000, help="the size of the usual log")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the generated logs")
    parser.add_argument("--repeat", type=int, default=1, help="take the median of this many runs")
    parser.add_argument("--folder", type=Path, default=Path("out/benchmark"), help="for the logs and results")
    options = parser.parse_args()
    for name in options.tables:
        if name not in TABLE_NAMES:
            parser.error(f"there is no table {name!r}")
    return options


def main() -> None:
    options = _parse_arguments()
    runs = Runs(Logs(options.folder.resolve(), options.answers, options.seed), options.repeat)
    for name in options.tables or (*SPEED_TABLES, *QUALITY_TABLES):
        print(f"\n{name}\n")
        if name in SPEED_TABLES:
            print_table(SPEED_TABLES[name](runs))
        else:
            print_table((QUALITY_TABLES | CELL_TABLES)[name]())


if __name__ == "__main__":
    main()
