"""Gin in, frozen dataclasses out."""

import dataclasses
import importlib.util  # noqa: F401 (gin uses it for includes, without importing it)
import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import gin
import msgspec
from gin import config_parser

from drm_tf.data.sampling import FRAMES
from drm_tf.errors import UserError
from drm_tf.settings import BASELINE_HEADS, BLOCK_INPUTS, FORMAT_2_HEAD, RIDGE_HEAD, Settings
from drm_tf.usage import option

# A wheel holds the clone's gin/ under this name. A link to it would not survive on Windows.
_PACKAGED = Path(__file__).parent / "gin_files"
GIN_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "gin"
BASE_FILE = GIN_FOLDER / "base.gin"
PAPER, MODERN = "paper", "modern"
# Stands among a file's bound names for an `include` of base.gin or of a preset.
INCLUDED_DEFAULTS = "include"
ONLY_MODERN_READS = re.compile(r"(recordings|names)\..*")
MODERN_READS = re.compile(
    r"input\.(height|width)|backbone\.(architecture|weights)|head\.(kind|blocks)"
    r"|classification\.balance_classes|training\.final_model|(recordings|names)\..*"
)
# Settings of release 0.2.0, with the values at which its paper's runs have them in config.gin.
GONE = {"head.paths": ("linear", "lstm"), "motion.solved": False}
GONE_FROM_MODERN = re.compile(
    r"augmentation\.flip|(attention|head|schedule|attention_stage|interaction_stage)\..*"
    r"|training\.(stages|xla)"
)


def _configurable(section: str, kind: type) -> Any:
    """Gin knows the settings that have gone too, so that they can be refused with a reason."""
    gone = [
        (name.partition(".")[2], Any, dataclasses.field(default=value))
        for name, value in GONE.items()
        if name.startswith(f"{section}.")
    ]
    extended = dataclasses.make_dataclass(section, gone, bases=(kind,), frozen=True)
    return gin.external_configurable(extended, name=section, module="drm_tf")


_SECTIONS = {name: _configurable(name, kind) for name, kind in get_type_hints(Settings).items()}
gin.add_config_file_search_path(str(GIN_FOLDER))


@dataclass(frozen=True)
class Recipe:
    """What a user asks for: a preset over `base.gin`, then files, then bindings. Later ones win."""

    preset: str | None = None
    files: Sequence[Path] = ()
    bindings: Sequence[str] = ()

    def settings(self) -> Settings:
        """With today's defaults."""
        values, own = self._values(), self._own_names()
        later = {
            f"{section}.{field.name}": field.default
            for section, kind in get_type_hints(Settings).items()
            for field in dataclasses.fields(kind)
            if field.default is not dataclasses.MISSING
        }
        # An earlier run's config.gin binds all that there was, and means later settings to be off.
        if own >= values.keys() - later.keys() - GONE.keys():
            values |= {name: off for name, off in later.items() if name not in own}
        return self._checked(values)

    def settings_over(self, stored: Settings, preset: str | None) -> Settings:
        """With a run's own settings as the defaults, unless this names another preset.

        Args:
            preset: The run's, or None if it was stored without one.
        """
        own = self._own_names() - {INCLUDED_DEFAULTS}
        if self.preset and self.preset != (preset or _nearest_preset(stored, own)):
            return self.settings()
        values = self._values()
        return self._checked(bindings_of(stored) | {name: values[name] for name in own})

    @property
    def chooses_model(self) -> bool:
        """Whether it names a preset, includes one, or names the head, as a run's config does."""
        return bool(self.preset or self._own_names() & {INCLUDED_DEFAULTS, "head.kind"})

    def check(self) -> None:
        """Refuses what doesn't parse, or names no setting."""
        self._values()

    def _values(self) -> dict[str, Any]:
        if self.preset and self.preset not in presets():
            raise UserError(
                f"There is no preset {self.preset!r}. Choose from {', '.join(presets())}."
            )
        shipped = [BASE_FILE, *([presets()[self.preset]] if self.preset else [])]
        with _reading_gin():
            for text in (*map(_read, shipped), *self._own_texts()):
                gin.parse_config(text)
            _refuse_idle_bindings(gin.config_str(max_line_length=10_000))
            return {
                f"{section}.{name}": value
                for section, make in _SECTIONS.items()
                for name, value in dataclasses.asdict(make()).items()
            }

    def _checked(self, values: Mapping[str, Any]) -> Settings:
        """Refuses bad values, and bindings that would change nothing in the chosen model."""
        modern = values["head.kind"] == RIDGE_HEAD
        gone = [name for name, usual in GONE.items() if values.get(name, usual) != usual]
        if values["head.kind"] == FORMAT_2_HEAD:
            gone = [f"head.kind = {FORMAT_2_HEAD!r}"]
        unread = [name for name in self._own_names() - GONE.keys() if _is_unread(name, modern)]
        usual = Recipe(MODERN if modern else PAPER)._values() if unread else {}
        changed = sorted(name for name in unread if values[name] != usual[name])
        if gone := gone + [name for name in changed if modern and GONE_FROM_MODERN.fullmatch(name)]:
            raise UserError(
                f"The modern model no longer has {', '.join(gone)}: since 0.3.0 it is fitted in "
                "closed form, with no stages, attention, LSTMs or mirrors. Leave that out, or "
                f"train the paper's model, with {option('--preset', PAPER)}."
            )
        if changed:
            model, other = ("The modern", PAPER) if modern else ("The paper's", MODERN)
            raise UserError(
                f"{model} model doesn't read {', '.join(changed)}. Leave that out, or train the "
                f"model that does, with {option('--preset', other)}."
            )
        return _to_settings(values)

    def _own_texts(self) -> list[str]:
        return [*map(_read, self.files), *self.bindings]

    def _own_names(self) -> set[str]:
        """The settings that the user's files and bindings set, and not through a preset."""
        self.check()
        return {name for text in self._own_texts() for name in _bound_names(text)}


def load_settings(
    preset: str | None = None, files: Sequence[Path] = (), bindings: Sequence[str] = ()
) -> Settings:
    return Recipe(preset, files, bindings).settings()


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted((GIN_FOLDER / "presets").glob("*.gin"))}


def to_gin(settings: Settings) -> str:
    """The operative config: a gin file that gives exactly these settings."""
    return "".join(f"{name} = {value!r}\n" for name, value in bindings_read(settings).items())


def differences(before: Settings, after: Settings) -> list[str]:
    """What would make it another run.

    How a batch is computed changes only its rounding. Descriptions, like labels, get a refit.
    """
    old, new = bindings_of(before), bindings_of(after)
    exempt = (".clips_per_pass", ".xla", ".final_model", ".descriptions")
    return [
        f"{name} was {old[name]!r}, is {new[name]!r}"
        for name in old
        if old[name] != new[name] and not name.endswith(exempt)
    ]


def bindings_of(settings: Settings) -> dict[str, Any]:
    return {
        f"{section}.{name}": value
        for section, values in dataclasses.asdict(settings).items()
        for name, value in values.items()
    }


def bindings_read(settings: Settings) -> dict[str, Any]:
    """Those that its model reads."""
    bound = bindings_of(settings)
    return {name: bound[name] for name in bound if not _is_unread(name, settings.is_fitted)}


def _nearest_preset(stored: Settings, changed: Collection[str]) -> str:
    """The preset that today gives the settings most like these, apart from those `changed`."""

    def distance(preset: str) -> int:
        values = bindings_of(load_settings(preset))
        return sum(
            values[name] != old for name, old in bindings_of(stored).items() if name not in changed
        )

    return min(presets(), key=distance)


def _is_unread(name: str, modern: bool) -> bool:
    if name == INCLUDED_DEFAULTS:
        return False
    return not MODERN_READS.fullmatch(name) if modern else bool(ONLY_MODERN_READS.fullmatch(name))


def _locate(path: Path) -> Path:
    """The shipped files can be named as `variants/ego.gin` from anywhere."""
    return path if path.exists() or not (GIN_FOLDER / path).exists() else GIN_FOLDER / path


def _read(path: Path) -> str:
    return _locate(path).read_text(encoding="utf-8-sig")


def _bound_names(text: str) -> Iterator[str]:
    defaults = {path.resolve() for path in (BASE_FILE, *presets().values())}
    for statement in config_parser.ConfigParser(text, gin.config.ParserDelegate()):
        if isinstance(statement, config_parser.IncludeStatement):
            if (path := _locate(Path(statement.filename))).resolve() not in defaults:
                yield from _bound_names(_read(path))
            else:
                yield INCLUDED_DEFAULTS
        elif isinstance(statement, config_parser.BindingStatement) and statement.arg_name:
            yield f"{statement.selector.removeprefix('drm_tf.')}.{statement.arg_name}"


@contextmanager
def _reading_gin() -> Iterator[None]:
    gin.clear_config()
    # Gin logs an error for each place where it doesn't find an included file.
    logging.disable(logging.ERROR)
    try:
        yield
    except Exception as error:  # gin raises many kinds, down to the tokenizer's.
        raise _bad_setting(error) from error
    finally:
        logging.disable(logging.NOTSET)


def _bad_setting(error: Exception) -> UserError:
    cause = str(error).replace("`$.", "`")
    return UserError(
        f"Bad setting: {cause}\n{BASE_FILE.resolve()} lists every name. Text values need quotes, "
        "and each setting needs a line of its own."
    )


def _to_settings(values: Mapping[str, Any]) -> Settings:
    sections: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    for name, value in values.items():
        section, field = name.split(".")
        sections[section][field] = value
    try:
        settings = msgspec.convert(sections, Settings)
    except msgspec.ValidationError as error:
        raise _bad_setting(error) from error
    _check(settings)
    return settings


def _refuse_idle_bindings(config: str) -> None:
    """Gin accepts any scope and any macro, so `epochs = 5` would silently do nothing."""
    for name in re.findall(r"^([^#\s]+) =", config, flags=re.MULTILINE):
        if "/" in name or ("." not in name and f"%{name}" not in config):
            raise ValueError(f"{name} is not a setting.")


def _check(settings: Settings) -> None:
    """Refuses combinations that are each valid alone."""
    interactive = settings.head.kind == "interactive"
    baseline = settings.head.kind in BASELINE_HEADS
    if unknown := {name for block in settings.head.blocks for name in block} - BLOCK_INPUTS.keys():
        raise UserError(
            f"head.blocks names {unknown.pop()!r}. Choose from {', '.join(BLOCK_INPUTS)}."
        )
    if settings.input.optical_flow and not baseline:
        raise UserError(
            "input.optical_flow is for the baselines: see variants/two_stream_flow.gin."
        )
    if interactive and len(settings.head.blocks) == 1 and settings.head.relation:
        raise UserError("head.relation needs two head.blocks.")
    if settings.head.pool_with_reference and settings.head.views > 1:
        raise UserError("head.pool_with_reference can't serve a second view, which has no masks.")
    if settings.is_fitted and settings.head.views > 1:
        raise UserError(
            f"The modern model reads one view. For two, use {option('--preset', PAPER)}."
        )
    if not any("head" in stage.trains for stage in settings.stages.values()):
        raise UserError("No stage in training.stages trains the head. Add 'interaction'.")
    for name, stage in settings.stages.items():
        fewest = FRAMES if stage.classifies else 2 if stage.warps else 1
        if stage.frames < fewest:
            raise UserError(f"{name}_stage.frames must be at least {fewest} for its losses.")
        if baseline and (stage.explains or {"attention", "motion"} & set(stage.trains)):
            raise UserError(
                f"head.kind = {settings.head.kind!r} has no attention or motion module for the "
                f"{name} stage. Include variants/baseline.gin."
            )
