"""The modern model's arithmetic, written once for NumPy and for a Keras graph.

Each function takes `xp`, which is `numpy` or `keras.ops`, and uses only names that both have.
The text tower is the exception: only a fit runs it, in NumPy.
"""

from typing import Any, TypeAlias

# An array or a tensor, whichever `xp` works on.
Array: TypeAlias = Any
