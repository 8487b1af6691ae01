"""Gin in, frozen dataclasses out."""

import dataclasses
import importlib.util  # noqa: F401 (gin uses it for includes, without importing it)
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_type_hints

import gin
import msgspec

from drm_tf.data.sampling import FRAMES
from drm_tf.errors import UserError
from drm_tf.settings import Settings

GIN_FOLDER = Path(__file__).parent / "gin_files"

_SECTIONS = {
    name: gin.external_configurable(kind, name=name, module="drm_tf")
    for name, kind in get_type_hints(Settings).items()
}
gin.add_config_file_search_path(str(GIN_FOLDER))


def load_settings(
    preset: str | None = None, files: Sequence[Path] = (), bindings: Sequence[str] = ()
) -> Settings:
    """Reads `base.gin`, a preset, further files and single bindings. Later ones win."""
    presets = {path.stem: path for path in sorted((GIN_FOLDER / "presets").glob("*.gin"))}
    if preset and preset not in presets:
        raise UserError(f"There is no preset {preset!r}. Choose from {', '.join(presets)}.")
    gin.clear_config()
    # Gin logs an error for each place where it doesn't find an included file.
    logging.disable(logging.ERROR)
    try:
        for path in (GIN_FOLDER / "base.gin", *([presets[preset]] if preset else []), *files):
            # The shipped files can be named as `variants/ego.gin` from anywhere.
            source = (
                path if path.exists() or not (GIN_FOLDER / path).exists() else GIN_FOLDER / path
            )
            gin.parse_config(source.read_text(encoding="utf-8-sig"))
        gin.parse_config(list(bindings))
        _refuse_idle_bindings(gin.config_str(max_line_length=10_000))
        values = {name: dataclasses.asdict(section()) for name, section in _SECTIONS.items()}
        settings = msgspec.convert(values, Settings)
    except Exception as error:  # gin raises many kinds, down to the tokenizer's.
        cause = str(error).replace("`$.", "`")
        raise UserError(
            f"Bad setting: {cause}\n{GIN_FOLDER.resolve() / 'base.gin'} lists every name. "
            "Text values need quotes."
        ) from error
    finally:
        logging.disable(logging.NOTSET)
    _check(settings)
    return settings


def to_gin(settings: Settings) -> str:
    """The operative config: a gin file that gives exactly these settings."""
    return "".join(f"{name} = {value!r}\n" for name, value in _bindings(settings).items())


def differences(before: Settings, after: Settings) -> list[str]:
    """What would change the result. How a batch is computed changes only its rounding."""
    old, new = _bindings(before), _bindings(after)
    return [
        f"{name} was {old[name]!r}, is {new[name]!r}"
        for name in old
        if old[name] != new[name] and not name.endswith((".clips_per_pass", ".xla"))
    ]


def _bindings(settings: Settings) -> dict[str, Any]:
    return {
        f"{section}.{name}": value
        for section, values in dataclasses.asdict(settings).items()
        for name, value in values.items()
    }


def _refuse_idle_bindings(config: str) -> None:
    """Gin accepts any scope and any macro, so `epochs = 5` would silently do nothing."""
    for name in re.findall(r"^([^#\s]+) =", config, flags=re.MULTILINE):
        if "/" in name or ("." not in name and f"%{name}" not in config):
            raise ValueError(f"{name} is not a setting.")


def _check(settings: Settings) -> None:
    """Refuses combinations that are each valid alone."""
    interactive = settings.head.kind == "interactive"
    if settings.input.optical_flow and interactive:
        raise UserError(
            "input.optical_flow is for the baselines: see variants/two_stream_flow.gin."
        )
    if interactive and len(settings.head.blocks) == 1 and settings.head.relation:
        raise UserError("head.relation needs two head.blocks.")
    if settings.head.pool_with_reference and settings.head.reads_second_view:
        raise UserError("head.pool_with_reference can't serve a second view, which has no masks.")
    if not any("head" in stage.trains for stage in settings.stages.values()):
        raise UserError("No stage in training.stages trains the head. Add 'interaction'.")
    for name, stage in settings.stages.items():
        classifies = "classification" in stage.losses or stage.metric == "accuracy"
        warps = {"reconstruction", "smoothness", "reconstruction_error"} & {
            *stage.losses,
            stage.metric,
        }
        fewest = FRAMES if classifies else 2 if warps else 1
        if stage.frames < fewest:
            raise UserError(f"{name}_stage.frames must be at least {fewest} for its losses.")
        if not interactive and (
            stage.losses != ("classification",) or {"attention", "motion"} & set(stage.trains)
        ):
            raise UserError(
                f"head.kind = {settings.head.kind!r} has no attention or motion module for the "
                f"{name} stage. Include variants/baseline.gin."
            )
