"""Files from ELAN, BORIS, VIA and Label Studio, as a source of clips or of whole recordings."""

from data_prep.sources.annotations.as_csv import labels_as_csv
from data_prep.sources.annotations.as_source import read_annotations
from data_prep.sources.annotations.formats import KINDS

__all__ = ["KINDS", "labels_as_csv", "read_annotations"]
