"""Package metadata. The tested versions are pinned in constraints.txt."""

from pathlib import Path

from setuptools import find_packages, setup

# As a package of its own, gin/ would hide the gin library.
GIN_FOLDERS = {
    "drm_tf.gin_files": "gin",
    "drm_tf.gin_files.presets": "gin/presets",
    "drm_tf.gin_files.variants": "gin/variants",
}

setup(
    name="drm-tf",
    version="0.3.0",
    description="Deep Dual Relation Modeling for egocentric interaction recognition",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages(include=["drm_tf*", "data_prep*"]), *GIN_FOLDERS],
    package_dir=GIN_FOLDERS,
    package_data={
        "": ["*.gin"],
        "drm_tf": ["evaluation/*.html", "serving/outputs/page/*", "teaching/page/*", "py.typed"],
    },
    install_requires=[
        "absl-py>=2.1,<3",
        "ai-edge-litert>=2.4,<3",
        "av>=18.1,<19",
        "certifi>=2024.7.4",
        "charset-normalizer>=3.4,<4",
        "defusedxml>=0.7.1,<1",
        "filelock>=3.13,<5",
        "flask>=3.1.1,<4",
        "gin-config>=0.5,<0.6",
        "huggingface_hub>=1,<3",
        "jinja2>=3.1,<4",
        "keras>=3.16,<4",
        "matplotlib>=3.9,<4",
        "msgspec>=0.22,<1",
        "natsort>=8,<9",
        "numpy>=2,<3",
        "opencv-python-headless>=5,<6",
        # Later wheels need macOS 15.
        "opencv-python-headless<5.1; sys_platform == 'darwin'",
        "openpyxl>=3.1,<4",
        "pillow>=11,<14",
        "protobuf>=5,<8",
        "safetensors>=0.5,<1",
        "scikit-learn>=1.6,<2",
        "scipy>=1.15,<2",
        "tensorboard>=2.22,<3",
        "tensorflow>=2.22,<3",
        "threadpoolctl>=3.5,<4",
        "tokenizers>=1,<2",
        "tqdm>=4.66,<5",
    ],
    extras_require={
        # Later cuDNN releases drop the V100, the P100 and the GTX 10 series.
        "gpu": [
            "tensorflow[and-cuda]>=2.22,<3; sys_platform == 'linux'",
            "nvidia-cudnn-cu12==9.10.2.21; sys_platform == 'linux'",
        ],
        "cluster": ["distributed>=2025.1"],
        "dev": [
            "build",
            "distributed",
            "hypothesis",
            "import-linter",
            "mypy",
            "pandas",
            "pympi-ling",
            "pytest",
            "pytest-xdist",
            "ruff",
            "selenium",
            "types-defusedxml",
            "types-tqdm",
        ],
    },
    entry_points={
        "console_scripts": ["drm = drm_tf.cli.main:main", "drm-prep = data_prep.cli:main"]
    },
)
