"""The `drm` command."""

from collections.abc import Sequence

from drm_tf.cli import entry, judging, research, use


def main(argv: Sequence[str] | None = None) -> None:
    parser = entry.Parser(
        prog="drm",
        description="Train and use the dual relation model. `drm-prep` writes its records.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    research.add_commands(commands)
    judging.add_commands(commands)
    use.add_commands(commands)
    entry.run(parser, argv)
