"""The paper's layers, on Keras alone. Importing them registers them for `.keras` files.

Images and maps are `[batch, height, width, channels]`, and points are (x, y) in pixels.
"""

from drm_tf.layers.attention import AttentionHead
from drm_tf.layers.correlation import Correlation
from drm_tf.layers.flow import MotionSolver
from drm_tf.layers.interactive import InteractiveCell, InteractiveLSTM
from drm_tf.layers.motion import MotionLayer
from drm_tf.layers.warping import Warp

__all__ = [
    "AttentionHead",
    "Correlation",
    "InteractiveCell",
    "InteractiveLSTM",
    "MotionLayer",
    "MotionSolver",
    "Warp",
]
