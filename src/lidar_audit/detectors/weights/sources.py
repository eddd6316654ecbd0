"""Where weights come from: a file, or a model on the Hugging Face hub."""

import os
import re
from pathlib import Path

lazy from huggingface_hub import hf_hub_download

from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike

HUB = "hf:"
_ADDRESS = re.compile(r"hf:(?P<repository>[^/@]+/[^/@]+)(/(?P<file>[^@]+))?(@(?P<revision>.+))?")


def fetch(weights: PathLike) -> Path:
    """The local file for a path, or for `hf:OWNER/NAME[/FILE][@REVISION]`."""
    text = os.fspath(weights)
    if not text.startswith(HUB):
        return Path(text)
    address = _ADDRESS.fullmatch(text)
    if not address:
        raise InputError(f"{text}: expected hf:OWNER/NAME, then /FILE or @REVISION if needed")
    file = address["file"] or "model.safetensors"
    try:
        return Path(hf_hub_download(address["repository"], file, revision=address["revision"]))
    except (OSError, ValueError) as error:
        # The hub's client reports a refusal as a missing cache entry, with the refusal as cause.
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"{text}: could not fetch {file}: {reason}") from error
