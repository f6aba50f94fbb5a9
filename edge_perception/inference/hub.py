"""Downloads pretrained weights from Hugging Face, pinned by revision and hash."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import UserError, one_line
from edge_perception.system.files import sha256_of


class HubModel(NamedTuple):
    repository: str
    revision: str
    sha256: Mapping[str, str]  # by file name
    offline_advice: str  # what a user without the internet can do

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/tree/{self.revision}"

    def download(self, name: str) -> Path:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(self.repository, name, revision=self.revision, token=False))
        except Exception as error:  # its errors come from whichever HTTP library that release uses
            raise UserError(
                f"can't download {self.repository} ({one_line(error, 200)}). Its first use "
                f"needs the internet; or {self.offline_advice}"
            ) from error
        if sha256_of(path) != self.sha256[name]:
            raise UserError(f"{path.resolve()} has the wrong SHA-256; delete it and try again")
        return path
