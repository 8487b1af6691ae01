"""A run's settings and test scores as a row of TensorBoard's HParams table."""

import io
import time

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from drm_tf import config, files
from drm_tf.evaluation.summary import summarize, tested
from drm_tf.runs.run import CURVES, Run


def write_hparams(run: Run) -> None:
    """The scores are those of the folds that are finished so far."""
    summary, described = summarize(tested(run)), run.description
    values = {"preset": described.preset or "", "seed": described.seed} | {
        name: value if isinstance(value, str | int | float) else repr(value)
        for name, value in config.bindings_read(described.settings).items()
    }
    scores = {"accuracy": summary.accuracy, "mean_class_accuracy": summary.mean_class_accuracy}
    if timeline := summary.timeline:
        scores = {name: getattr(timeline, name) for name in ("frame_accuracy", "f1_at_50", "kappa")}
        scores = {name: score for name, score in scores.items() if score is not None}
    scores["folds"] = summary.folds_finished
    summaries = [scalar_pb(f"whole_run/test_{name}", score) for name, score in scores.items()]
    content, now = io.BytesIO(), time.time()
    writer = RecordWriter(content)
    writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for each in (hparams_pb(values, trial_id=str(run.folder)), *summaries):
        event = Event(wall_time=now, step=summary.folds_finished, summary=each)
        writer.write(event.SerializeToString())
    # A folder of its own, or every stage's curves would become columns.
    path = run.folder / CURVES / "test" / f"events.out.tfevents.{now:.6f}"
    files.write_bytes(path, content.getvalue())
