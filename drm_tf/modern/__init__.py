"""The modern model's arithmetic, written once for NumPy and for a Keras graph.

Each function takes `xp`, which is `numpy` or `keras.ops`, and uses only names that both have.
"""

from typing import Any, TypeAlias

# An array or a tensor, whichever `xp` works on.
Array: TypeAlias = Any
