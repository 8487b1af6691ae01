"""What a job holds, counted before it starts: its trainings, their stages, and their work."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from drm_tf.evaluation.familiarity import MAX_EXAMPLES
from drm_tf.training import checkpoint, stored_stages
from drm_tf.training.feed import cache_work, version_count
from drm_tf.training.forecast import STEP, Work
from drm_tf.training.initial import initial_backbone
from drm_tf.training.job import CLIP, LOOK, STAGE, TRAINING, VALIDATION, Training
from drm_tf.training.keys import stage_keys
from drm_tf.training.stages import CALIBRATION_CLIPS
from drm_tf.wording import counted


@dataclass
class Workload:
    """The amount of each kind of work in some trainings. What they share is counted once."""

    trainings: Sequence[Training]
    amounts: Counter[Work] = field(default_factory=Counter)
    _planned: set[Hashable] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.unfinished = [each for each in self.trainings if not each.is_finished]
        for training in self.unfinished:
            self._add_training(training)

    def describe(self, made_of: str) -> str:
        """`made_of` says what the trainings are, such as "5 folds"."""
        finished = len(self.trainings) - len(self.unfinished)
        stages = sum(amount for work, amount in self.amounts.items() if work.unit == STAGE)
        shared = sum(len(each.settings.stages) for each in self.unfinished) - stages
        text = f"This job holds {counted(len(self.trainings), 'training')}: {made_of}."
        if finished:
            text += f" Finished already: {finished}."
        if self.unfinished:
            text += f" Stages to train: {stages}" + (
                f", and to reuse: {shared}." if shared else "."
            )
        return text

    def _add_training(self, training: Training) -> None:
        settings, clips = training.settings, training.clips
        keys = stage_keys(settings, *training.origin(initial_backbone(training).digest))
        # Features are cached once for each extractor. One that is finished probably has its own.
        extractor: Hashable = (settings.input, settings.backbone)
        for name, stage in settings.stages.items():
            is_stored = stored_stages.exists(training, name, keys[name])
            if not is_stored and keys[name] not in self._planned:
                self._planned.add(keys[name])
                self._add_stage(training, name, extractor)
            if not stage.trains_head_alone:
                extractor = None if is_stored else keys[name]
        known = training.sample(clips.train + clips.validation, MAX_EXAMPLES)
        self.amounts[training.work(TRAINING)] += 1
        self.amounts[training.work(CLIP)] += len(clips.test)
        self.amounts[training.work(LOOK)] += len(known) + min(len(clips.train), CALIBRATION_CLIPS)
        if settings.training.cached_clips or settings.training.pooled_versions:
            self._add_to_caches(training, clips.test, None if training.explained else extractor)
            self._add_to_caches(training, known, extractor)

    def _add_stage(self, training: Training, name: str, extractor: Hashable) -> None:
        stage, clips = training.settings.stages[name], training.clips
        steps = training.steps(stage)
        # The first step and the first validation are mostly tracing, and count as the stage's own.
        validations = len(checkpoint.validation_steps(steps, stage.validations)) - 1
        self.amounts[training.work(STAGE, name)] += 1
        self.amounts[training.work(STEP, name)] += steps - 1
        self.amounts[training.work(VALIDATION, name)] += validations
        self.amounts[training.work(CLIP, name)] += (validations + 1) * len(clips.validation)
        if versions := version_count(training, stage):
            extractor = extractor if stage.trains_head_alone else None
            self._add_to_caches(training, clips.train, extractor, versions)
            self._add_to_caches(training, clips.validation, extractor)

    def _add_to_caches(
        self, training: Training, clips: Sequence[str], extractor: Hashable, versions: int = 0
    ) -> None:
        """Their maps, and an extractor's features. With no `versions`, those that are evaluated."""
        settings, sampling = training.settings, training.workspace.records.description.sampling
        owners = {"maps": settings.training.cached_clips and "all", "features": extractor}
        for name in filter(owners.get, owners):
            work = cache_work(name, settings)
            wanted = {
                (work, owners[name], view, clip, number)
                for view in range(settings.head.views)
                for clip in clips
                for number in range(versions or len(sampling.evaluated))
            }
            self.amounts[work] += len(wanted - self._planned)
            self._planned |= wanted
