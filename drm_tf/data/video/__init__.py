"""Reading, sampling and writing video. Records and prediction both take their frames from here."""

from drm_tf.data.video.frames import Frame, Gap, LossWarning, Video, VideoError
from drm_tf.data.video.moments import Moments, frames_every
from drm_tf.data.video.reading import open_recording, read_frames
from drm_tf.data.video.spans import Picture, Sample, Span, sample_clip, sample_spans
from drm_tf.data.video.writing import write_gif, write_video

__all__ = [
    "Frame",
    "Gap",
    "LossWarning",
    "Moments",
    "Picture",
    "Sample",
    "Span",
    "Video",
    "VideoError",
    "frames_every",
    "open_recording",
    "read_frames",
    "sample_clip",
    "sample_spans",
    "write_gif",
    "write_video",
]
