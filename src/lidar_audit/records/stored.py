"""JSON files that users keep, and that every later version must open."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel

from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text, write_text


class Stored(BaseModel):
    """A subclass gives `format` its current number as the default."""

    KIND: ClassVar[str]  # to follow "is not"
    format: int

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        try:
            table = json.loads(text)
            if table["format"] <= cls.model_fields["format"].default:
                return cls.model_validate(table)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: cut off, or not {cls.KIND}") from error
        raise InputError(f"{path}: written by a newer lidar-audit; upgrade to read it")

    def text(self) -> str:
        return self.model_dump_json() + "\n"

    def write(self, path: Path) -> None:
        write_text(path, self.text())
