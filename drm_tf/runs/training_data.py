"""Which source or records a run is to be trained on, from what the user named or it remembers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.options import plain_options
from drm_tf import places
from drm_tf.data.description import FILE_NAME, FINAL, read_description
from drm_tf.errors import UserError
from drm_tf.progress import say
from drm_tf.runs.origin import Origin
from drm_tf.runs.run import Run
from drm_tf.usage import argument, bare_flag, command, option


@dataclass(frozen=True)
class TrainingData:
    """With a `source`, `records` is where the paper's model would have them written."""

    run: Path
    records: Path
    source: Path | None
    dataset: str | None
    reading: dict[str, Any]

    @staticmethod
    def locate(
        source: Path | None,
        records: Path | None,
        run: Path | None,
        dataset: str | None,
        reading: dict[str, Any],
    ) -> "TrainingData":
        """With neither a source nor records, a run takes the source that it was fitted on."""

        reading = plain_options(reading)
        if source and (source / FILE_NAME).is_file() and not records:
            source, records = None, source
        name = dataset or next((places.name_of(each) for each in (source, records) if each), None)
        run = places.place(run, name, places.RUNS, f"{bare_flag('--run')}")
        origin = None if source or records else Origin.of(run)
        if origin and origin.options is not None:
            reading, source = origin.options | reading, origin.place(run)
            dataset = reading.pop("dataset")
            say(f"Reading {source} again, which {run} was trained on.")
        if source:
            usual = places.RECORDS / (name or places.name_of(source))
            return TrainingData(run, records or usual, source, dataset, reading)
        for flag in reading:
            raise UserError(
                f"{argument(flag)} says how a source is read. Name one with {option('--source')}."
            )
        if origin and not dataset:
            records = origin.place(run)
        records = places.place(records, dataset, places.RECORDS, f"{bare_flag('--records')}")
        if not (records / FILE_NAME).is_file():
            raise UserError(
                f"There are no records in {records}. Name your labelled video with "
                f"{option('--source')}, or write records with {command('tfrecords')}."
            )
        return TrainingData(run, records, None, dataset, {})


def is_closed(run: Run, data: TrainingData, fold: str | None) -> bool:
    """Whether it is a modern run in format 2 that has all that is asked of it.

    Raises:
        UserError: If it hasn't, since nothing can go on with it.
    """

    settings = run.description.settings
    if settings.is_fitted or not settings.is_modern or data.source:
        return False
    records = read_description(data.records)
    if records.fingerprint != run.description.data.fingerprint:
        return False
    wanted = [fold] if fold else records.fold_names([]) + [FINAL] * settings.training.final_model
    if missing := [each for each in wanted if each not in run.finished_folds()]:
        raise UserError(
            f"{run.folder} was begun by drm-tf 0.2.0, whose modern model can't be trained further. "
            f"It lacks fold(s) {', '.join(missing)}, and its finished ones can still be scored and "
            f"exported. Train afresh, with {option('--run', f'{run.folder}-2')}."
        )
    say(f"{run.folder} is already finished.")
    return True
