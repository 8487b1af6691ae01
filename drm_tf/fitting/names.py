"""What the classes' names say of their look, as directions among X-CLIP's class tokens."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from safetensors import SafetensorError

from data_prep.sources.spelling import tidy
from drm_tf import files
from drm_tf.data.description import Description
from drm_tf.errors import UserError
from drm_tf.features.store import Store
from drm_tf.fitting.estimator import NAMED
from drm_tf.hub import HUB_FILE, PUBLISHED, PUBLISHED_XCLIP, RANDOM, XCLIP
from drm_tf.progress import warn
from drm_tf.settings import BackboneSettings, NameSettings, Settings
from drm_tf.usage import option
from drm_tf.wording import some

# A direction for each class that has one.
Names: TypeAlias = Mapping[str, np.ndarray]

TOKENIZER_FILE = "tokenizer.json"
# Where a built-in data set's own name for a class is too short to say what it is.
BUILT_IN = {"ut": {"shake": "shaking hands"}, "jpl": {"shake": "shaking hands"}}


def reads_names(settings: Settings) -> bool:
    """Only X-CLIP has a text tower to go with its looks."""
    is_xclip = settings.backbone.architecture == XCLIP and settings.backbone.weights != RANDOM
    return settings.is_fitted and is_xclip and NAMED in settings.head.inputs


def described(settings: Settings, descriptions: Mapping[str, str]) -> Settings:
    """With these descriptions of classes over those that the settings have."""
    if not (
        isinstance(descriptions, Mapping)
        and all(isinstance(each, str) for pair in descriptions.items() for each in pair)
    ):
        raise UserError("Give `describe` as text by class, as in {'shake': 'shaking hands'}.")
    given = {tidy(name): " ".join(words.split()) for name, words in descriptions.items()}
    for name in (name for name, words in given.items() if not words.isprintable()):
        raise UserError(f"The description of {name!r} holds a character that isn't text.")
    merged = dict(settings.names.descriptions) | given
    if merged and not reads_names(settings):
        raise UserError(
            "Only the modern model reads the classes' names, with X-CLIP's weights and the global "
            f"appearance. This one doesn't, so leave out {option('--describe')}."
        )
    return replace(settings, names=NameSettings(tuple(sorted(merged.items()))))


def classes_of(data: Description) -> list[str]:
    """Those of every tier."""
    return list(dict.fromkeys(name for tier in data.by_tier() for name in tier.classes))


def refuse_unknown(asked: Collection[str], data: Description) -> None:
    if unknown := [name for name in asked if name not in classes_of(data)]:
        raise UserError(
            f"There is a description of {some(list(map(repr, unknown)))}, but no such class. The "
            f"classes are {', '.join(classes_of(data))}."
        )


def wording(name: str) -> str:
    """`02_handShake` becomes "hand shake"."""
    letters = zip(f" {name}", name, strict=False)
    spaced = "".join(f" {b}" if a.islower() and b.isupper() else b for a, b in letters)
    return " ".join(word for word in re.split(r"[\s_./:-]+", spaced) if word.strip("0123456789"))


def names_of(data: Description, settings: Settings) -> Names:
    return names_for(classes_of(data), data.background, settings, data.dataset)


def names_for(
    classes: Sequence[str], background: str | None, settings: Settings, dataset: str = ""
) -> Names:
    """The background has none unless it is described, since its name seldom says what is seen."""
    usual = {name: wording(name) for name in classes if name != background}
    asked = BUILT_IN.get(dataset, {}) | dict(settings.names.descriptions)
    wordings = {name: asked.get(name, usual.get(name, "")) for name in classes}
    return read_names({name: text for name, text in wordings.items() if text}, settings)


def read_names(wordings: Mapping[str, str], settings: Settings) -> Names:
    """Each wording is read once on a machine. If that fails, it says so, and there are none."""
    if not reads_names(settings):
        return {}
    store, weights = Store(files.user_cache() / "names"), settings.backbone.weights
    tower = PUBLISHED_XCLIP if weights in PUBLISHED else files.stamp(Path(weights).expanduser())
    keys = {text: files.fingerprint(tower, text) for text in wordings.values()}
    found = {text: own[1]["direction"] for text in keys if (own := store.read(keys[text], str))}
    if missing := [text for text in keys if text not in found]:
        try:
            found |= zip(missing, _directions(missing, settings.backbone), strict=True)
        except (OSError, ValueError, SafetensorError) as error:
            warn(
                "Training goes on without the classes' names, which help most when there are few "
                f"labels. They need X-CLIP's text tower, and {TOKENIZER_FILE} from "
                f"https://huggingface.co/{PUBLISHED_XCLIP.name}, which with a file of weights must "
                f"lie beside it ({error})."
            )
            return {}
        for text in missing:
            store.write(keys[text], "", {"direction": found[text]})
    return {name: found[text] for name, text in wordings.items()}


def in_order(names: Names, classes: Sequence[str]) -> np.ndarray | None:
    """`[classes, size]`, with zeros for a class that has no name. None if none has."""
    known = [names[name] for name in classes if name in names]
    return np.stack([names.get(name, 0 * known[0]) for name in classes]) if known else None


def _directions(texts: Sequence[str], backbone: BackboneSettings) -> np.ndarray:
    from drm_tf.modern.text_tower import text_directions  # Most jobs find theirs stored.

    if backbone.weights in PUBLISHED:
        tokenizer = PUBLISHED_XCLIP.fetch(TOKENIZER_FILE)
        return text_directions(texts, PUBLISHED_XCLIP.fetch(HUB_FILE), tokenizer)
    weights = Path(backbone.weights).expanduser()
    return text_directions(texts, weights, weights.with_name(TOKENIZER_FILE))
