"""The `drm` command."""

from collections.abc import Sequence

from drm_tf.cli import (
    compare,
    entry,
    evaluate,
    export,
    overlay,
    predict,
    tables,
    tensorboard,
    train,
    watch,
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = entry.Parser(
        prog="drm", description="Learn what people do in video, and label more of it."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for each in (train, evaluate, predict, watch, overlay, export, compare, tables, tensorboard):
        each.add_command(commands)
    entry.run(parser, argv)
