"""Files from ELAN, BORIS, VIA and Label Studio, as a source of clips or of whole recordings."""

from data_prep.sources.annotations.annotated_clips import read_annotations
from data_prep.sources.annotations.formats import KINDS, check_without_annotations

__all__ = ["KINDS", "check_without_annotations", "read_annotations"]
