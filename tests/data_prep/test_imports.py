import subprocess
import sys

PROGRAM = """
import importlib, pkgutil, sys
from data_prep import sources, splits
for package in (sources, splits):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(sorted({"tensorflow", "keras", "data_prep.splits.copied_clips"} & set(sys.modules)))
"""


def test_sources_and_splits_load_neither_tensorflow_nor_keras():
    loaded = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert loaded == "['data_prep.splits.copied_clips']\n"
