"""Run the benchmarks, and print one table."""

import os

# Both sides of an in-process row get one thread. BLAS reads this as it loads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from pathlib import Path

import click

from benchmarks import codec, commands, delta, growth, host
from benchmarks.measure import Cost, Row, in_fresh_process
from tilewire.cli.output import print_table

GROUPS = {
    "single": (codec.build_and_encode, codec.encode, codec.problems, codec.decode),
    "batch": (codec.accepts_many, codec.accepts_many_in_c, codec.decode_many, codec.encode_many),
    "prefill": (delta.prefill,),
    "host": (host.c_host,),
    "decode": (commands.decode,),
    "check": (commands.check,),
    "tensix": (commands.tensix,),
    "growth": (growth.growth,),
}


def _cost(cost: Cost | None) -> list[str]:
    if cost is None:
        return ["", ""]
    scale, unit = next(
        u for u in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if cost.seconds >= u[0] or u[1] == "us"
    )
    peak = cost.peak_bytes
    memory = (
        "" if peak is None else f"{peak / 1e6:.0f} MB" if peak > 1e6 else f"{peak / 1e3:.1f} kB"
    )
    return [f"{cost.seconds / scale:.3g} {unit}", memory]


def _cells(row: Row) -> list[str]:
    ratio = f"{row.peer.seconds / row.ours.seconds:.3g}x" if row.peer else ""
    target = row.target + {None: "", True: ": met", False: ": MISSED"}[row.met]
    return [row.work, *_cost(row.ours), row.peer_name, *_cost(row.peer), ratio, target]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--headers", type=click.Path(exists=True, path_type=Path), help="The pinned headers.")
def main(names: tuple[str, ...], headers: Path | None) -> None:
    """Run these groups of rows, by default all."""
    rows: list[Row] = []
    absent = []
    for name in names or GROUPS:
        click.echo(f"{name}...", err=True)
        for work in GROUPS[name]:
            measured, lacking = in_fresh_process(work, headers)
            rows += measured
            absent += lacking
    heading = ("work", "time", "peak", "peer", "time", "peak", "ratio", "target")
    print_table(heading, map(_cells, rows))
    click.echo("\n".join(absent), nl=bool(absent))


if __name__ == "__main__":
    main()
