"""`tilewire tune matmul`: the block word that reads the fewest bytes."""

from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option
from tilewire.cli.output import plain, print_json, print_table, styled_status
from tilewire.errors import CannotCheckError
from tilewire.report import Status
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.cli.tune_shape import parse_shape

if TYPE_CHECKING:
    from tilewire_conformance.traffic import Blocking, Shape
    from tilewire_conformance.traffic.confirm import Confirmation

_EXAMPLES = """\b
Examples:
  tilewire tune matmul 64x4096x2048 --weights bfp8 --sync full
  tilewire tune matmul 3x32x7 --tiles --format json

Exit status: 0 the winner is confirmed, 1 the device model disagrees, 2 bad input.
"""


def _tiles(shape: "Shape") -> str:
    return f"Mt {shape.rows}, Kt {shape.inner}, Nt {shape.columns}"


def _blocking_json(blocking: "Blocking") -> dict[str, Any]:
    cost = blocking.reads
    return {**blocking._asdict(), "reads": {**cost._asdict(), "total_bytes": cost.total_bytes}}


def _print_ranking(ranking: "list[Blocking]") -> None:
    least = ranking[0].reads.total_bytes
    print_table(
        ("MB", "NB", "block word", "A tiles", "B tiles", "bytes read", "over best", "L1 bytes"),
        [
            (
                *map(str, (each.row_block, each.column_block)),
                f"{each.block_word:#010x}",
                *map(str, (each.reads.a_tiles, each.reads.b_tiles, each.reads.total_bytes)),
                f"{each.reads.total_bytes / least - 1:+.1%}",
                str(each.l1_bytes),
            )
            for each in ranking
        ],
    )


def _print_confirmation(shape: "Shape", checked: "Confirmation") -> None:
    where = "" if checked.shape == shape else f" on a smaller shape ({_tiles(checked.shape)})"
    status = styled_status(Status.FAILS if checked.problems else Status.HOLDS)
    click.echo(f"device model{where}: {status}, {checked.a_tiles} + {checked.b_tiles} tiles read")
    for problem in checked.problems:
        click.echo(plain(problem))


@click.command(
    short_help="Find the matmul block word that reads the fewest bytes.",
    epilog=_EXAMPLES,
    context_settings={"show_default": True},
)
@click.argument("size", metavar="MxKxN")
@click.option("--tiles", is_flag=True, help="The sizes are in 32 x 32 tiles, not elements.")
@click.option(
    "--weights", type=click.Choice(["bf16", "bfp8", "bfp4"]), default="bfp8", help="B's format."
)
@click.option(
    "--sync",
    type=click.Choice(["half", "full", "half_serial"], case_sensitive=False),
    default="half",
    help="The program's DST mode. MB x NB may be 8 at full, and otherwise 4.",
)
@click.option("--depth", type=click.IntRange(min=1), help="By default Kt's largest divisor to 8.")
@click.option("--whole", is_flag=True, help="Confirm on the whole shape, however large.")
@format_option()
def command(
    size: str,
    tiles: bool,
    weights: str,
    sync: str,
    depth: int | None,
    whole: bool,
    output_format: str,
) -> None:
    """Rank the blockings of one core's matmul by bytes read, and print the best block word.

    A is M x K and B is K x N. The winner is run on the device model, which must compute the right
    product and read exactly what the traffic law says.
    """
    from tilewire.families import matmul
    from tilewire_conformance import traffic
    from tilewire_conformance.traffic.confirm import affordable_shape, confirm

    shape = traffic.Shape(*(n if tiles else -(-n // TILE_ROWS) for n in parse_shape(size, "MxKxN")))
    stored, mode = TileFormat(weights), matmul.DstSync[sync.upper()]
    ranking = traffic.rank(shape, weights=stored, sync=mode, depth=depth)
    best = ranking[0]
    bound = traffic.continuous_optimum(dst_tiles=matmul.Build(mode).dst_tiles, weights=stored)
    try:
        checked = confirm(
            shape if whole else affordable_shape(shape, best), best, weights=stored, sync=mode
        )
    except MemoryError as error:
        raise CannotCheckError("the shape does not fit this machine; leave out --whole") from error
    if output_format == "json":
        print_json(
            {
                "status": Status.FAILS if checked.problems else Status.HOLDS,
                "shape": shape._asdict(),
                "weights": weights,
                "sync": sync,
                "block_word": best.block_word,
                "blockings": [_blocking_json(each) for each in ranking],
                "continuous_optimum": bound._asdict(),
                "confirmation": {**checked._asdict(), "shape": checked.shape._asdict()},
            }
        )
    else:
        click.echo(f"{_tiles(shape)}; {weights} weights, {sync} sync, depth {best.depth}")
        _print_ranking(ranking)
        each = best.reads.total_bytes / (shape.rows * shape.inner * shape.columns)
        click.echo(
            f"bytes for a tile product: {each:.0f}; the continuous optimum is "
            f"{bound.bytes_per_product:.0f}, at MB {bound.row_block:.2f}"
        )
        _print_confirmation(shape, checked)
        click.echo(
            f"block word: {best.block_word:#010x} (MB {best.row_block}, NB {best.column_block})"
        )
    if checked.problems:
        raise click.exceptions.Exit(1)
