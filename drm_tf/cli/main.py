"""The `drm` command."""

from collections.abc import Sequence

from drm_tf.cli import (
    agree,
    compare,
    entry,
    evaluate,
    export,
    overlay,
    predict,
    summarize,
    tables,
    teach,
    tensorboard,
    train,
    watch,
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = entry.Parser(
        prog="drm", description="Learn what people do in video, and label more of it."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for_anyone = teach, train, evaluate, predict, agree, summarize, watch, overlay, export
    for each in (*for_anyone, compare, tables, tensorboard):
        each.add_command(commands)
    entry.run(parser, argv)
