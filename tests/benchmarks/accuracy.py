"""The modern model's accuracy on stored features: from few clips, by its parts, against a peer."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from data_prep.options import to_reading
from drm_tf.config import load_settings
from drm_tf.data.description import Fold
from drm_tf.evaluation.decoding import Track
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.features.extractor import Extractor
from drm_tf.features.graphs import converted
from drm_tf.features.store import Store
from drm_tf.fitting import estimator, moments
from drm_tf.fitting.clips import fit_clips
from drm_tf.fitting.dataset import from_source
from drm_tf.fitting.names import names_of, read_names
from drm_tf.fitting.stretches import side_of
from drm_tf.modern import head
from drm_tf.runs.results import Decoding
from tests.benchmarks.commands import PEER, run

SETTINGS = load_settings("modern")
DRAWS, CLIPS = 5, 3


def analyzed(folder, source, store, background=False):
    """`source` is UT-Interaction's folder, or a list."""
    options = {"seed": 0} | ({"background": True} if background else {})
    reading = to_reading(source, None if source.is_file() else "ut", options)
    extractor, step = Extractor(converted(SETTINGS), False), 1 / SETTINGS.recordings.rate
    return from_source(reading, reading.read(folder), extractor, Store(store), step)


@threadpool_limits.wrap(1)
def few_clips(data):
    """Each fold keeps three training clips of each class, and all of its test clips."""
    described = data.description
    codes = {name: f"G{number}" for number, name in enumerate(described.classes, 12)}
    for title, names in [
        ("With names", names_of(described, SETTINGS)),
        ("Without names", {}),
        ("With G12, G13 and so on for names", read_names(codes, SETTINGS)),
    ]:
        scores = [_accuracy(_drawn(data, seed), names) for seed in range(DRAWS)]
        print(
            f"{title}: {np.mean(scores):.1%} from {CLIPS} clips a class (draws from "
            f"{min(scores):.1%} to {max(scores):.1%}), and {_accuracy(data, names):.1%} from all"
        )


def _drawn(data, seed):
    random, labels = np.random.default_rng(seed), {c.id: c.label for c in data.description.clips}

    def fewer(fold):
        ids = random.permutation(fold.train + fold.validation).tolist()
        by_class = ([id_ for id_ in ids if labels[id_] == n] for n in set(labels.values()))
        return Fold(tuple(id_ for own in by_class for id_ in own[:CLIPS]), (), fold.test)

    folds = tuple(map(fewer, data.description.folds))
    return replace(data, description=replace(data.description, folds=folds))


def _accuracy(data, names):
    folds = data.description.fold_names([])
    return np.mean([fit_clips(data, SETTINGS, fold, names).result.accuracy for fold in folds])


@threadpool_limits.wrap(1)
def timeline_parts(data):
    """Each row adds a part to the one before, and the last is the model that users get."""
    choose, describe, fit = moments.choose_decoding, head.describe_widely, estimator._fit_ridge

    def narrow(*arguments):
        return {k: v for k, v in describe(*arguments).items() if not k.startswith("wide_")}

    def linear(examples, own, weights, size, is_linear, *others):
        weights = dict.fromkeys(weights, estimator.LIVE_BLOCK_WEIGHT)
        return fit(examples, own, weights, size, True, *others)

    # Each part, and what takes it away.
    parts = [
        ("Plain smoothing", moments, "choose_decoding", lambda *_: Decoding(0.0, 0.0)),
        ("Segments", moments, "choose_decoding", lambda held_out, _: choose(held_out)),
        ("The exponential kernel", estimator, "_fit_ridge", linear),
        ("Wider context", head, "describe_widely", narrow),
        ("Names", moments, "in_order", lambda *_: None),
    ]
    names = names_of(data.description, SETTINGS)
    for count, title in enumerate(["A linear ridge", *(f"+ {part[0]}" for part in parts)]):
        with ExitStack() as stack:
            for _, *taken in reversed(parts[count:]):
                stack.enter_context(mock.patch.object(*taken))
            _report(title, data, partial(_ours, data, names))


def _ours(data, names, training, tests):
    described, began = data.description, time.process_time()
    fitted = moments.fit_stretches(
        training, described.classes, described.background, SETTINGS, data.twins, names
    )
    seconds = time.process_time() - began
    return [fitted.track(each).decode(fitted.decoding) for each in tests], seconds


def timeline_peer(folder, data):
    classes, background = data.description.classes, data.description.background

    def features(stretch):
        steps = np.clip(np.array(stretch.moments) - 1, *stretch.context)
        return np.hstack(list(stretch.steps.at(steps, SETTINGS.head.inputs).values()))

    def theirs(training, tests):
        arrays = {f"test/{n}": features(each) for n, each in enumerate(tests)}
        for n, each in enumerate(training):
            arrays[f"train/{n}"] = features(each)
            arrays[f"labels/{n}"] = moments._labels(each, classes, background)
        np.savez(folder / "fold.npz", **arrays)
        script = PEER[1].with_name("ms_tcn.py")
        seconds = float(run(PEER[0], script, folder / "fold.npz", folder / "paths.npz").output)
        paths = np.load(folder / "paths.npz")
        return [spans(each, paths[f"test/{n}"]) for n, each in enumerate(tests)], seconds

    def spans(stretch, path):
        certain = np.eye(len(classes))[path]
        found = Track(classes, background, stretch.times[0], stretch.step, certain).spans(path)
        return [span for span in found if span.label != background]

    _report("MS-TCN", data, theirs)


def _report(title, data, model):
    """`model` takes a fold's training and test stretches, and gives spans and its seconds."""
    described, pairs, seconds = data.description, [], []
    entries = {piece.id: piece for piece in described.clips}
    for fold in described.folds:
        training, tests = (
            side_of(data, [entries[id_] for id_ in ids])
            for ids in (fold.train + fold.validation, fold.test)
        )
        tests = [each.part(*times) for each in tests for times in each.truth.coded]
        found, spent = model(training, tests)
        pairs += zip((each.truth for each in tests), found, strict=True)
        seconds.append(spent)
    score = score_timelines(pairs, described.classes, described.background)
    print(f"{title:26} {score.headline}; {np.mean(seconds):.1f} s of CPU a fold", flush=True)
