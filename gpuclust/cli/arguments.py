"""The command line."""

import argparse
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from gpuclust.backends import DEVICES

METHODS = {
    "spectral": "SpectralClustering",
    "mdlsc": "MDLSC",
    "ncnnsc": "NCNNSC",
    "mchameleon": "MChameleon",
    "chameleon": "Chameleon",
}
_FORMATS = "CSV or TSV (also .gz), Parquet or .npy"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpuclust: error: {message}. See {self.prog} --help.\n")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, got {text!r}")
    return int(text)


def _count_or_auto(text: str) -> int | str:
    return "auto" if text.lower() == "auto" else _count(text)


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number above 0, got {text!r}")


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(character) != 1:
        raise argparse.ArgumentTypeError(f"expected one character, tab or space, got {text!r}")
    return character


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"expected a name such as cp1252, got {text!r}") from None
    return text


def _add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--truth", metavar="COLUMN", help="known labels to score the clusters against")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=".csv, .tsv, .parquet or .npy (default: a new NAME.clustered.* in this folder)",
    )
    add("--skip-incomplete", action="store_true", help="give a row with an empty number no cluster")

    add = parser.add_argument_group("text files, where the file itself does not tell").add_argument
    add("--separator", type=_separator, metavar="CHARACTER", help="also: tab, space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--encoding", type=_encoding, default="utf-8", metavar="E", help="default: utf-8")


def _add_cluster_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=f"{_FORMATS}; or a folder or glob of Parquet")
    add("--method", type=str.lower, choices=METHODS, default="spectral", help="default: spectral")
    add("--clusters", type=_count_or_auto, metavar="N", help="default: chosen from the data")
    add("--resolution", type=_positive, metavar="R", help="above 1 more clusters, below 1 fewer")
    add(
        "--noise",
        nargs="?",
        const="label",
        type=str.lower,
        choices=["label", "assign"],
        help="give -1 to rows that belong to no cluster (default: assign them to the nearest)",
    )
    add(
        "--metric",
        type=str.lower,
        metavar="M",
        help="euclidean, mixed, standardized, cosine, haversine, mahalanobis or "
        "weighted_mahalanobis (default: chosen from the columns)",
    )
    add(
        "--columns",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="names or positions from 1 (default: numbers and categories, less ids and labels)",
    )
    add("--plot", type=Path, metavar="PNG", help="also draw the clusters (needs matplotlib)")
    add("--save-model", type=Path, metavar="MODEL", help="also write a model for gpuclust predict")
    _add_table_options(parser)

    group = parser.add_argument_group("Parquet files on Dask")
    add = group.add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add("--workers", type=_count, metavar="N", help="start this many local workers")
    group.add_argument(
        "--max-vertices",
        type=_count,
        metavar="N",
        help="beyond this many rows, fit on as many representatives (default: 500000)",
    )


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """The parsed arguments. Bad ones end the process with one line and status 2."""
    parser = _Parser(
        prog="gpuclust", description="Cluster the rows of a table, on CUDA or the CPU."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    cluster = commands.add_parser("cluster", help="write a table again with a cluster column")
    predict = commands.add_parser("predict", help="label another table with a saved model")
    predict.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="from --save-model; a pickle, so trust it as you would code",
    )
    predict.add_argument("file", metavar="FILE", help=_FORMATS)
    _add_table_options(predict)
    check = commands.add_parser("check", help="name the device, and test each kernel on it")
    for command in (cluster, check):
        command.add_argument("--device", type=str.lower, choices=DEVICES, default="auto")
    _add_cluster_options(cluster)
    return parser.parse_args(argv)
