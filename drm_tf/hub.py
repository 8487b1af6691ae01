"""Published weights on Hugging Face. Naming and fetching them needs no Keras."""

from dataclasses import dataclass
from pathlib import Path

from drm_tf.errors import UserError
from drm_tf.usage import option

HUB_FILE = "model.safetensors"
# The values of `backbone.weights` that don't name a file.
PUBLISHED, RANDOM = ("pretrained", "imagenet"), "random"


@dataclass(frozen=True)
class HubModel:
    """A model on Hugging Face, at one revision, so that its weights never change under a run."""

    name: str
    revision: str

    def fetch(self, file: str) -> Path:
        """With a full revision, a file that is in the cache needs no network."""
        import huggingface_hub  # It is slow to import, and most jobs fetch nothing.

        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision))
        except Exception as error:  # The hub's errors share no base class.
            raise ConnectionError(error) from error

    def download(self) -> Path:
        """Its weights."""
        try:
            return self.fetch(HUB_FILE)
        except ConnectionError as error:
            binding = f"backbone.weights='/path/{HUB_FILE}'"
            raise UserError(
                f"Could not download the pretrained weights ({error}). Fetch {HUB_FILE} from "
                f"https://huggingface.co/{self.name}, and pass "
                f"{option('--gin_param', binding)}."
            ) from error


XCLIP = "xclip"
PUBLISHED_XCLIP = HubModel(
    "microsoft/xclip-base-patch32", "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963"
)
