"""The options that say how a table is read, where its header and its values leave that open."""

import os
from pathlib import Path
from typing import Annotated, Self, TypeAlias

from pydantic import BeforeValidator, Field

from tfinv.errors import InputError
from tfinv.options import Options, option
from tfinv.spelling import spell


def _as_text(value: object) -> object:
    return str(value) if type(value) is int or isinstance(value, os.PathLike) else value


_Text: TypeAlias = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]


class TableOptions(Options):
    """Which column holds what, by its name or by its number from 1, and where the images lie."""

    image_column: _Text | None = option(None, "The column of the images.", "NAME|N")
    label_column: _Text | None = option(None, "The column of the labels.", "NAME|N")
    split_column: _Text | None = option(
        None, "The column of the splits, or one of true and false such as is_valid.", "NAME|N"
    )
    image_root: _Text | None = option(
        None, "The folder that a table's paths start from. Default: the table's.", "DIR"
    )

    @property
    def given(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)

    def resolved(self) -> Self:
        """Returns them so that they hold in any working folder."""
        if self.image_root is None:
            return self
        root = Path(self.image_root).expanduser()
        if not root.is_dir():
            raise InputError(
                f"{spell('image_root', self.image_root)} is no folder. Check the path."
            )
        return self.model_copy(update={"image_root": str(root.resolve())})

    def over(self, recorded: Self) -> Self:
        """Fills in what a run recorded, but for a root that has moved."""
        earlier = recorded.given
        if not Path(earlier.get("image_root", "")).is_dir():
            del earlier["image_root"]
        return self.of(earlier | self.given)
