"""What `evaluate` scores: a run's test folds, or a model on other video."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_prep.options import plain_options, to_reading
from drm_tf import files, places
from drm_tf.errors import UserError
from drm_tf.evaluation.summary import Tested, tested
from drm_tf.runs.origin import Origin, open_run
from drm_tf.serving.card import holds_export
from drm_tf.usage import argument, option


def tested_by_folds(folder: Path, given: Iterable[str]) -> Tested:

    if holds_export(folder):
        raise UserError(
            f"{folder} is an export, which has no test folds. Name labelled video to score it on, "
            f"with {option('--source')}."
        )
    for name in given:
        raise UserError(
            f"{argument(name)} is for scoring a model on other video. Name that with "
            f"{option('--source')}."
        )
    tests, origin = tested(open_run(folder)), Origin.of(folder)
    if not (origin and origin.options):
        return tests
    videos = {name: origin.video(folder, item) for name, item in origin.items.items()}
    return _with_two_coders(tests, origin.place(folder), origin.options, videos)


def _with_two_coders(
    tests: Tested, source: Path, reading: dict[str, Any], videos: dict[str, Path]
) -> Tested:
    """A source in which two coders differ can't be read without `coding`, so that shows it."""
    if not (reading.get("coding") and videos and tests.results[0].timelines):
        return tests
    from drm_tf.experiments.two_coders import coders_and_model

    options = {name: value for name, value in reading.items() if name != "dataset"}
    request = to_reading(source, None, options).request
    return replace(tests, two_coders=coders_and_model(tests, request, videos))


def tested_on(
    model: Path, source: Path, unseen: Sequence[str], cache: Path | None, reading: dict[str, Any]
) -> tuple[Tested, Path]:
    from data_prep.listing import list_source
    from drm_tf.experiments.rescoring import rescore
    from drm_tf.serving.recognizer import Recognizer

    asked, recognizer = to_reading(source, None, reading), Recognizer(model, cache)
    card, folder = recognizer.card, recognizer.model.folder
    tiers = [each.tier for each in card.by_tier()]
    listings = list_source(asked.request, asked.skip_bad, tiers, card.background)
    tests = rescore(recognizer, listings, source, asked.skip_bad, unseen)
    videos = {own.name: Path(path) for each in listings for path, own in each.recordings}
    tests = _with_two_coders(tests, source, reading, videos)
    # Named by all that was asked, so that only the same question replaces a report.
    paths = [os.fsencode(path.resolve()) for path in (folder, source)]
    key = files.fingerprint(paths, card.model_id, plain_options(reading), unseen)[:6]
    return tests, places.REPORTS / f"{source.resolve().stem[:100]}-{key}"
