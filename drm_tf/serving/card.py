"""The card that goes with an export: what it labels, what it was trained on, how it scored."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from drm_tf import files
from drm_tf.data.recordings import UNNAMED_TIER, Tier
from drm_tf.data.sampling import FRAMES, Sampling
from drm_tf.data.windows import WINDOW_STEPS
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.runs.results import FIT, Decoding
from drm_tf.runs.run import GRAPHS, MODEL_FILE, Run
from drm_tf.serving.card_notes import card_mask_source, card_notes, holds_names
from drm_tf.settings import BASELINE_HEADS
from drm_tf.usage import command
from drm_tf.wording import training_unit

FORMAT_VERSION = 3
# TensorFlow Serving copies this folder with a model, and doesn't read it.
EXTRAS = Path("assets.extra")
CARD_FILE = EXTRAS / "card.json"
# The modern model, for use without TensorFlow.
LITE_GRAPHS, LITE_HEAD = EXTRAS / GRAPHS, EXTRAS / MODEL_FILE


@dataclass(frozen=True)
class Card:
    """`scores` are sentences.

    Attributes:
        clip_seconds: The median length of the training clips, or of 20 steps of a recording.
        step: For a model of whole recordings, the seconds between its frames.
        from_records: Whether it learnt from records, and so stores a frame before it looks at it.
        decoding: How such a model's probabilities become spans.
        tiers: With several, `classes` has those of all, each named with its tier.
        tier_decodings: For each of several tiers, or of all that a fold has of its run's.
        window_steps: The length of `classify_window`, in a model of whole recordings.
    """

    classes: tuple[str, ...]
    background: str | None
    sampling: Sampling
    clip_seconds: float
    input_height: int
    input_width: int
    dataset: str = ""
    fold: str = ""
    training_clips: int = 0
    mask_source: str = ""
    last_stage_kept: str = ""
    scores: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    weights_sha256: str = ""
    longest_seconds: float | None = None
    step: float | None = None
    decoding: Decoding | None = None
    from_records: bool = True
    tiers: tuple[Tier, ...] = ()
    tier_decodings: tuple[Decoding, ...] = ()
    window_steps: int | None = None
    format_version: int = FORMAT_VERSION

    @property
    def window(self) -> int:
        """The steps from which it labels a moment. Cards in format 2 don't give them."""
        return self.window_steps or (WINDOW_STEPS if self.step else FRAMES - 1)

    @property
    def tier(self) -> Tier:
        """Its first or only one. Models of clips, and earlier ones, have no name for it."""
        return self.tiers[0] if self.tiers else Tier(UNNAMED_TIER, self.classes, UNNAMED_TIER)

    def by_tier(self) -> list["Card"]:
        """Each tier as a model of its own."""
        return [
            replace(self, classes=tier.classes, decoding=own, tiers=(tier,), tier_decodings=())
            for tier, own in zip(self.tiers, self.tier_decodings, strict=False)
        ] or [self]

    @property
    def model_id(self) -> str:
        """Tells models apart, wherever they lie and however often they are exported."""
        return (self.weights_sha256 or files.fingerprint(self))[:8]

    def __str__(self) -> str:
        spread = f"spread over a clip of about {self.clip_seconds:.1f} s"
        if self.sampling.max_step:
            spread = f"at most {self.sampling.max_step} apart in the video"
        if self.step:
            spread = f"{self.step:.3f} s apart, of which it labels the middle one"
        unit = training_unit(self.step)
        staged = [f"Masks: {self.mask_source}", f"Last stage kept: {self.last_stage_kept}"]
        by_tier = [f"Classes of {tier.name!r}: {', '.join(tier.classes)}" for tier in self.tiers]
        lines = [
            f"Model: {self.model_id}",
            *(by_tier if self.tier_decodings else [f"Classes: {', '.join(self.classes)}"]),
            f"Background class: {self.background or 'none'}",
            f"Input: uint8 RGB [batch, {FRAMES}, height, width, 3] of any size, seen at "
            f"{self.input_height}x{self.input_width}; frames {spread}",
            *([f"classify_window takes {self.window} steps"] if self.step else []),
            f"Data: {self.dataset}, fold {self.fold}, {self.training_clips} training {unit}",
            *([] if self.last_stage_kept == FIT else staged),
            *self.scores,
            *(f"Note: {caveat}" for caveat in self.caveats),
        ]
        return "\n".join(lines)


def card_of(run: Run, fold: str) -> Card:
    """Without its scores, which take time that labelling a video can't spare."""
    settings = run.description.settings
    if (
        settings.head.kind in BASELINE_HEADS
        or settings.head.views > 1
        or settings.head.pool_with_reference
    ):
        raise UserError(
            "Baselines, the two-view model and pooling with reference masks are evaluated, not "
            "exported or used: a model labels one view from its frames alone."
        )
    data, size = run.description.data, settings.input
    result = run.result(fold)
    return Card(
        classes=data.classes,
        background=data.background,
        sampling=data.sampling,
        clip_seconds=data.clip_seconds,
        input_height=size.height,
        input_width=size.width,
        dataset=data.dataset,
        fold=fold,
        training_clips=result.training_clips,
        mask_source=card_mask_source(data.mask_source),
        last_stage_kept=result.last_stage_kept,
        caveats=card_notes(data.caveats, fold, data.classes),
        longest_seconds=data.longest_seconds,
        step=data.step,
        from_records=data.from_records,
        decoding=result.decoding,
        tiers=tuple(tier for tier in data.tiers if tier.name in result.tiers) or data.tiers,
        tier_decodings=tuple(own.decoding for own in result.tiers.values() if own.decoding),
        window_steps=run.description.window_steps,
        weights_sha256=files.sha256(run.model_file(fold)),
    )


def write_card(version_folder: Path, card: Card) -> None:
    files.write_json(version_folder / CARD_FILE, card)
    files.write_bytes(version_folder / "card.txt", f"{card}\n".encode())


def read_card(version_folder: Path) -> Card:
    return files.read_versioned_json(version_folder / CARD_FILE, Card, FORMAT_VERSION)


def remove_earlier_names(export: Path) -> None:
    """Earlier versions travel with a new one, and release 0.2.0 let names into their cards."""
    for version in (path for path in export.glob("*/") if path.name.isdecimal()):
        with suppress(UserError, FileNotFoundError):  # Then it is no card of ours to mend.
            card = read_card(version)
            if holds_names(card.caveats, card.mask_source):
                notes = card_notes(card.caveats, card.fold, card.classes)
                masks = card_mask_source(card.mask_source)
                write_card(version, replace(card, caveats=notes, mask_source=masks))
                say(f"Took the names of recordings and folders out of the card of {version}.")


def holds_export(folder: Path) -> bool:
    return (_highest_version(folder) / CARD_FILE).is_file()


def find_version(folder: Path) -> Path:
    """The highest version in the folder, or else the folder itself if it is one."""
    if not holds_export(folder):
        raise UserError(
            f"There is no run or exported model in {folder}. Make one with {command('train')} or "
            f"{command('export')}, and give that folder."
        )
    return _highest_version(folder)


def _highest_version(folder: Path) -> Path:
    versions = [path for path in folder.glob("*/") if path.name.isdecimal()]
    return max(versions, key=lambda path: int(path.name), default=folder)
