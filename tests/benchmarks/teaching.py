"""`drm teach` in simulation: true labels answer in a person's place.

    python -m tests.benchmarks.teaching curve --source gtea/actions.csv [--wrong 0.1] [--marked]
    python -m tests.benchmarks.teaching totals --source gtea/actions.csv --seeds 20
    python -m tests.benchmarks.teaching rare --source FOLDER      # films the recordings first

The list has `path`, `label`, `start`, `end` and `fold`, and its recordings are coded throughout.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import numpy as np

from data_prep.synthetic.recordings import write_recording
from drm_tf import Study
from drm_tf.cli import entry
from drm_tf.data.recordings import LabelledSpan, Recording, labels_at
from drm_tf.evaluation.timelines import score_timelines
from drm_tf.progress import silenced
from drm_tf.teaching.questions import Question
from drm_tf.teaching.survey import moments_in

IDLE = "background"
COUNTS = (25, 50, 100, 200)
# The page holds this many questions that were chosen before the latest answers.
ROUND = 5
RARE_PAUSES = (40.0, 60.0)


class Simulation:
    def __init__(self, flags):
        self.flags, self.spans, self.folds = flags, defaultdict(list), {}
        for row in csv.DictReader(flags.source.open()):
            self.folds[row["path"]] = row["fold"]
            span = LabelledSpan(float(row["start"]), float(row["end"]), row["label"])
            self.spans[row["path"]] += [span] * (span.label != IDLE)
        self.classes = [IDLE, *sorted({s.label for own in self.spans.values() for s in own})]

    @contextmanager
    def study(self, names, seed=0):
        with tempfile.TemporaryDirectory() as scratch:
            for name in names:
                (Path(scratch) / name).symlink_to((self.flags.source.parent / name).resolve())
            with Study(scratch, self.classes, cache=self.flags.cache, seed=seed) as study:
                study.analysis.wait()
                yield study

    def truth(self, name, times):
        return np.array(self.classes)[labels_at(self.spans[name], times, self.classes, IDLE)]

    def answer(self, study, count, how, random, at_once=ROUND):
        """Until it has so many answers."""
        while (missing := count - len(study.labels.taught.all_answers)) > 0:
            if how == "chosen":
                questions = study.questions(min(missing, at_once))
            else:
                videos = study.analysis.ready
                lengths = np.array([video.seconds for video in videos])
                drawn = random.choice(len(videos), missing, p=lengths / lengths.sum())
                questions = [Question(videos[n].path, random.uniform(0, lengths[n])) for n in drawn]
            for each in questions:
                moment = round(each.seconds / study.step) * study.step
                [label] = self.truth(each.video.name, [moment])
                if random.random() < self.flags.wrong:
                    label = random.choice([name for name in self.classes if name != label])
                study.answer(each, str(label))

    def mark_one_of_each(self, study, random):
        own = [(v.name, span) for v in study.analysis.ready for span in self.spans[v.name]]
        shuffled = (own[n] for n in random.permutation(len(own)))
        for name, span in {span.label: (name, span) for name, span in shuffled}.values():
            study.mark(name, [(*span.times, span.label)])

    def code_everything(self, study):
        for video in study.analysis.ready:
            spans = [(s.start, min(s.end, video.seconds), s.label) for s in self.spans[video.name]]
            study.check(video.name, 0, video.seconds, spans)

    def pairs(self, study, videos):
        model = next(iter(study.refit().models.values()), None)
        for video in videos:
            truth = Recording(video.name, tuple(self.spans[video.name]), 0, video.seconds)
            yield truth, model.timeline(video).spans if model else []


def curve(flags):
    """Each fold's training recordings are a study, and its model labels the fold's own."""
    world, found = Simulation(flags), defaultdict(list)
    for fold in sorted(set(world.folds.values())):
        training = [name for name, own in world.folds.items() if own != fold]
        with world.study(world.folds.keys() - training) as tested:
            unseen = tested.analysis.ready

        def note(study, *key, unseen=unseen):
            found[key] += world.pairs(study, study.analysis.ready if flags.own else unseen)

        for how in flags.ways.split(","):
            for seed in range(1 if how == "coded" else flags.seeds):
                random = np.random.default_rng([seed, int(fold)])
                with world.study(training, seed) as study:
                    if how == "coded":
                        world.code_everything(study)
                        note(study, how, "all", seed)
                        continue
                    if flags.marked:
                        world.mark_one_of_each(study, random)
                    for count in COUNTS:
                        world.answer(study, count, how, random)
                        note(study, how, count, seed)
    scores = defaultdict(list)
    for (how, count, _), pairs in found.items():
        scores[how, count].append(score_timelines(pairs, world.classes, IDLE))
    print(f"Labelling nothing: {next(iter(scores.values()))[0].background_accuracy:.1%}")
    for (how, count), own in scores.items():
        frames = [100 * each.frame_accuracy for each in own]
        print(
            f"{how}, {count}: frames {fmean(frames):.1f} ({min(frames):.1f} to {max(frames):.1f}), "
            f"kappa {fmean(each.kappa for each in own):.2f}, "
            f"F1 at IoU 0.5 {100 * fmean(each.f1_at_50 for each in own):.1f}"
        )


def totals(flags):
    """All recordings are one study. Each class's true share is held against its intervals."""
    world, rows = Simulation(flags), defaultdict(list)
    for seed in range(flags.seeds):
        with world.study(world.folds, seed) as study:
            moments = {v: moments_in(v.shown(study.step), study.step) for v in study.analysis.ready}
            truth = np.concatenate(
                [world.truth(v.name, n * study.step) for v, n in moments.items()]
            )
            for count in COUNTS[2:]:
                world.answer(study, count, "chosen", np.random.default_rng(seed))
                for name, total in study.totals().items():
                    share, ways = np.mean(truth == name), (total.corrected, total.by_answers)
                    covers = [each.low <= share <= each.high for each in ways]
                    errors = [abs(each - share) for each in (total.corrected.value, total.guessed)]
                    rows[count].append([*covers, *(each.high - each.low for each in ways), *errors])
    for count, own in rows.items():
        covers, wilson_covers, width, wilson_width, error, plain_error = 100 * np.mean(own, axis=0)
        print(
            f"{count} answers, {len(own)} intervals: {covers:.1f}% cover the truth, and are "
            f"{width:.1f} points wide. Wilson's: {wilson_covers:.1f}% and {wilson_width:.1f}. "
            f"The share misses by {error:.1f} points, and uncorrected by {plain_error:.1f}."
        )


def rare(flags):
    """Six generated people, who do each act once between long pauses."""
    folder, flags.source = flags.source, flags.source / "labels.csv"
    if not flags.source.exists():
        rows = ["path,label,start,end,fold"]
        for person in range(1, 7):
            spans = write_recording(folder / f"{person}.mp4", person, pauses=RARE_PAUSES)
            rows += [f"{person}.mp4,{s.label},{s.start},{s.end},{person % 3 + 1}" for s in spans]
        flags.source.write_text("\n".join(rows))
    flags.marked = True
    curve(flags)


def measure(flags):
    with silenced():
        {"curve": curve, "totals": totals, "rare": rare}[flags.what](flags)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("curve", "totals", "rare"))
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ways", default="chosen,random,coded")
    parser.add_argument("--wrong", type=float, default=0.0, help="the share of wrong answers")
    parser.add_argument("--marked", action="store_true", help="start from one span of each class")
    parser.add_argument("--own", action="store_true", help="score the study's own recordings")
    parser.set_defaults(command=measure)
    entry.run(parser)
