"""The default model's log loss beside river's, Vowpal Wabbit's and LightGBM's, as Markdown tables.

    python -m benchmarks.quality [FOLDER] [--table NAME]...

We get the raw events, with no setting given. The peers get features made by hand. While you choose
constants, name the tables that you want and leave out `held-out`, `early` and `entities`.
"""

import argparse
import itertools
import statistics
from collections.abc import Iterable
from pathlib import Path

from benchmarks import (
    quality_early,
    quality_entities,
    quality_held_out,
    quality_ours,
    quality_streams,
)
from benchmarks.quality_peers import log_loss, run_peers
from benchmarks.quality_streams import Streams

DELAY_EVENTS = 1000
FOLDER_TABLES = ("raw", "public")
TABLES = (*FOLDER_TABLES, "held-out", "small", "synthetic", "radial", "late", "early", "entities")


def print_row(*cells: object) -> None:
    shown = (f"{cell:#.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def print_head(title: str, *columns: str) -> None:
    print(f"## {title}\n")
    print_row("Stream", *columns)
    print(f"|---|{'--:|' * len(columns)}")


def print_summary(against: str, ratios: list[float], median: bool = False) -> None:
    name, average = "geometric mean", statistics.geometric_mean
    if median:
        name, average = "median", statistics.median
    print(f"- Against {against}: {name} {average(ratios):.3f}, worst {max(ratios):.3f}.")


def print_peers(title: str, streams: Streams) -> None:
    print_head(
        title,
        *("Events", "Positive", "Ours", "river", "river, tuned", "VW", "VW, tuned"),
        *("Ours ÷ best tuned", "Ours, 2nd half", "LightGBM, 2nd half", "Ours ÷ LightGBM"),
    )
    to_tuned, to_default, to_trees = [], [], []
    for name, events in streams:
        river, wabbit, trees = run_peers(events)
        probabilities, half = quality_ours.predict(events), len(events) // 2
        ours = log_loss(events, probabilities)
        ours_second_half = log_loss(events[half:], probabilities[half:])
        to_tuned.append(ours / min(river.tuned, wabbit.tuned))
        to_default.append(ours / min(river.default, wabbit.default))
        to_trees.append(ours_second_half / trees)
        positive = statistics.fmean(bool(event["label"]) for event in events)
        print_row(
            *(name, f"{len(events):,}", f"{positive:.1%}"),
            *(ours, *river, *wabbit, f"{to_tuned[-1]:.3f}"),
            *(ours_second_half, trees, f"{to_trees[-1]:.3f}"),
        )
    print()
    print_summary("the better tuned linear peer", to_tuned)
    print_summary("the better default linear peer", to_default)
    print_summary("LightGBM on the second half", to_trees, median=True)


def print_late(streams: Streams) -> None:
    title = f"Labels {DELAY_EVENTS:,} events late"
    print_head(title, "Events", "Default", "`--no-derive`", "Default ÷ `--no-derive`")
    ratios = []
    for name, events in streams:
        plain = log_loss(events, quality_ours.predict(events, DELAY_EVENTS, derive=False))
        default = log_loss(events, quality_ours.predict(events, DELAY_EVENTS))
        ratios.append(default / plain)
        print_row(name, f"{len(events):,}", default, plain, f"{ratios[-1]:.3f}")
    print()
    print_summary("`--no-derive`", ratios)


def print_early(streams: Streams) -> None:
    """On the second half, as a share of the loss of `--no-learn-early`."""
    columns = [name + cap for cap in ("", ", room for a tenth") for name in quality_early.DELAYS]
    print_head("Learning early, against waiting", "Events", *columns)
    ratios: dict[str, list[float]] = {name: [] for name in columns}
    for name, events in streams:
        half, cap = len(events) // 2, len(events) // quality_early.WINDOWS // 10
        for kind, delay in quality_early.DELAYS.items():
            waiting, *others = (
                log_loss(events[half:], quality_early.predict(events, delay, **each)[half:])
                for each in ({"learn_early": False}, {}, {"max_pending": cap})
            )
            for column, loss in zip([c for c in columns if kind in c], others, strict=True):
                ratios[column].append(loss / waiting)
        print_row(name, f"{len(events):,}", *(f"{each[-1]:.3f}" for each in ratios.values()))
    print()
    for column, own in ratios.items():
        print_summary(f"waiting, with {column}", own)


def print_entities(title: str, streams: Iterable[quality_entities.LateStream]) -> None:
    losses = "Ours", "`--entity none`", "LightGBM with history", "Ours ÷ LightGBM"
    print_head(title, "Events", "Positive", *losses, "Average precision", "LightGBM's")
    ratios = []
    for stream in streams:
        ours, plain, trees = map(
            stream.second_half,
            (stream.ours(), stream.ours(entity="none"), quality_entities.lightgbm_of(stream)),
        )
        ratios.append(ours.loss / trees.loss)
        print_row(
            *(stream.name, f"{len(stream.events):,}", f"{stream.labels.mean():.1%}"),
            *(ours.loss, plain.loss, trees.loss, f"{ratios[-1]:.3f}"),
            *(f"{each.average_precision:.3f}" for each in (ours, trees)),
        )
    print()
    print_summary("LightGBM with history", ratios)


def print_table(table: str, paths: list[Path], folder: Path | None) -> None:
    """Print the table, or nothing if it would have no stream."""
    raw = [path for path in paths if quality_streams.is_raw(path)]
    others = [path for path in paths if path not in raw]
    match table:
        case "raw" if raw:
            print_peers("Raw public streams", quality_streams.read(raw))
        case "public" if others:
            print_peers("Public streams", quality_streams.read(others))
        case "held-out":
            print_peers("Held-out streams", quality_held_out.streams())
            print("\n| Stream | Label, and what it tests | Credit |\n|---|---|---|")
            for name, about in quality_held_out.ABOUT.items():
                print_row(name, *about)
        case "small":
            print_peers("Small streams", quality_streams.bundled())
        case "synthetic":
            print_peers("Synthetic streams", quality_streams.generated())
        case "radial":
            print_peers("Rare positives marked by distance", quality_streams.radial())
        case "late":
            generated = itertools.chain(quality_streams.generated(), quality_streams.radial())
            print_late(quality_streams.read(raw + others) if paths else generated)
        case "early":
            print_early(quality_held_out.streams())
        case "entities":
            if folder and (given := list(quality_entities.in_folder(folder))):
                print_entities("Entities, on the second half of the folder's streams", given)
                print()
            print_entities("Entities, on the second half", quality_entities.held_out())
        case _:
            return
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="*.jsonl.gz for the tables that take any; with none, late takes synthetic streams",
    )
    parser.add_argument(
        "--table", action="append", choices=TABLES, help="print only this one; repeatable"
    )
    given = parser.parse_args()
    paths = quality_streams.in_folder(given.folder) if given.folder else []
    if given.folder and not paths:
        parser.error(f"{given.folder} holds no *.jsonl.gz of labelled events")
    if not paths and set(given.table or ()) & set(FOLDER_TABLES):
        parser.error("the raw and public tables need a folder")
    for table in given.table or TABLES:
        print_table(table, paths, given.folder)


if __name__ == "__main__":
    main()
