"""What a job holds, counted before it starts: its trainings, their stages, and their work."""

from collections.abc import Hashable, Sequence

from drm_tf.data.sampling import FRAMES
from drm_tf.settings import Settings, Stage
from drm_tf.training import stored_stages
from drm_tf.training.feed import cache_kind, version_count
from drm_tf.training.forecast import SCORING, SETUP, Forecast
from drm_tf.training.initial import initial_backbone
from drm_tf.training.job import Training
from drm_tf.training.stages import stage_keys
from drm_tf.wording import counted

# Seconds on two cores, for a clip of 128x256. They give only the proportions between kinds of
# work, and only until each has been timed.
BACKBONE_SECONDS = {"resnet50": 0.35, "resnet18": 0.13, "xclip": 0.13, "tiny": 0.02}
ATTENTION_SECONDS, DECODER_SECONDS, MOTION_SECONDS = 0.01, 0.13, 0.2
FEATURE_SECONDS, HEAD_SECONDS, STEP_SECONDS = 0.04, 0.003, 0.01
SETUP_SECONDS, SCORING_SECONDS = 5.0, 12.0
USUAL_PIXELS, USUAL_UNITS = 128 * 256, 256


def describe_job(trainings: Sequence[Training], forecast: Forecast, made_of: str) -> str:
    """Tells the forecast of all that is left to do, and says how much that is.

    Args:
        made_of: What the trainings are, such as "5 folds".
    """
    left = [each for each in trainings if not each.is_finished]
    planned: set[Hashable] = set()
    stages = 0
    for training in left:
        forecast.expect(SCORING, 1, SCORING_SECONDS)
        stages += _expect_stages(training, forecast, planned)
    held = f"This job holds {counted(len(trainings), 'training')}: {made_of}."
    finished = f" Finished already: {len(trainings) - len(left)}." * (len(left) < len(trainings))
    shared = sum(len(each.settings.stages) for each in left) - stages
    work = f" Stages to train: {stages}" + (f", and to reuse: {shared}." if shared else ".")
    return held + finished + (work if left else "")


def _expect_stages(training: Training, forecast: Forecast, planned: set[Hashable]) -> int:
    settings, count = training.settings, 0
    keys = stage_keys(settings, *training.origin(initial_backbone(training).digest))
    # Features are cached once for each extractor. One that is finished probably has its own.
    extractor: Hashable = (training.fold, settings.input, settings.backbone)
    for name, stage in settings.stages.items():
        is_stored = stored_stages.exists(training, name, keys[name])
        if not is_stored and keys[name] not in planned:
            planned.add(keys[name])
            count += 1
            steps = training.steps(stage)
            forecast.expect(SETUP, 1, SETUP_SECONDS)
            forecast.expect(stage, steps, _step_seconds(training, stage))
            _expect_caches(training, stage, extractor, forecast, planned)
        if not stage.trains_head_alone:
            extractor = None if is_stored else keys[name]
    return count


def _expect_caches(
    training: Training,
    stage: Stage,
    extractor: Hashable,
    forecast: Forecast,
    planned: set[Hashable],
) -> None:
    settings, clips = training.settings, training.clips
    if not (versions := version_count(training, stage)):
        return
    cached = settings.training.cached_clips
    features = FEATURE_SECONDS * _pixels(settings)
    features += 0 if cached else _backbone_seconds(settings)
    caches: list[tuple[str, Hashable, float]] = []
    caches += [("maps", None, _backbone_seconds(settings))] if cached else []
    caches += [("features", extractor, features)] if stage.trains_head_alone else []
    for name, owner, seconds in caches:
        kind = cache_kind(name, settings)
        wanted = {
            (kind, owner, view, clip, number)
            for view in range(settings.head.views)
            for side, count in ((clips.train, versions), (clips.validation + clips.test, 1))
            for clip in side
            for number in range(count)
        }
        is_there = name == "features" and extractor is None
        forecast.expect(kind, 0 if is_there else len(wanted - planned), seconds)
        planned |= wanted


def _step_seconds(training: Training, stage: Stage) -> float:
    settings = training.settings
    clip = HEAD_SECONDS * (settings.head.units / USUAL_UNITS) ** 2 * stage.classifies
    if not (stage.trains_head_alone and version_count(training, stage)):
        attention = ATTENTION_SECONDS + DECODER_SECONDS * stage.segments
        trained = attention * ("attention" in stage.trains)
        trained += MOTION_SECONDS * ("motion" in stage.trains)
        clip += _pixels(settings) * (trained or FEATURE_SECONDS)
        passes = 3 if "backbone" in stage.trains else not settings.training.cached_clips
        clip += passes * _backbone_seconds(settings)
    return STEP_SECONDS + stage.batch_size * clip * stage.frames / FRAMES


def _backbone_seconds(settings: Settings) -> float:
    usual = BACKBONE_SECONDS.get(settings.backbone.architecture, BACKBONE_SECONDS["resnet50"])
    return usual * _pixels(settings)


def _pixels(settings: Settings) -> float:
    return settings.input.height * settings.input.width / USUAL_PIXELS
