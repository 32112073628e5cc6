"""Which group each image is in: the slide, the patient or the video that it comes from."""

import difflib
import re
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from tfinv.data.splits import GroupNames
from tfinv.data.text import gist, plain_text, some
from tfinv.errors import InputError
from tfinv.spelling import spell

GIVEN_GROUPS = "the given groups"
"""What a record says in place of the groups that came with arrays in Python."""

_NO_GROUP = ("", "nan", "None", "<NA>")


def _text_or_names(value: object) -> object:
    if isinstance(value, str | re.Pattern):
        if text := getattr(value, "pattern", value):
            return text
    elif np.ndim(array := np.asarray(value, object)) == 1:
        return tuple(map(str, array))
    raise InputError(
        f"{spell('group_by')} takes a pattern, a column's name or, for arrays in Python, one "
        f"group an image, not {value!r:.60}."
    )


GroupBy: TypeAlias = Annotated[str | tuple[str, ...], BeforeValidator(_text_or_names)]


def groups_by_pattern(pattern: str, paths: Sequence[str], columns: Sequence[str]) -> GroupNames:
    """Returns what the pattern finds in each path. `columns` are those that it might have meant."""
    option = spell("group_by", pattern)
    other_cause = _no_such_column(pattern, columns)
    try:
        search = re.compile(plain_text(pattern)).search
    except re.error as error:
        raise InputError(
            f"{option} is no regular expression: {error}. Write one that finds the group in a "
            rf"path, as (slide\d+)_ does in cat/slide7_12.png.{other_cause}"
        ) from error
    groups = np.array([_found(search(plain_text(path))) for path in paths], str)
    missed = [path for path, group in zip(paths, groups, strict=True) if not group]
    if len(missed) == len(paths):
        raise InputError(
            f"{option} matches no image's path, such as {paths[0]}. Give a regular expression "
            f"that finds the group in such a path.{other_cause}"
        )
    if missed:
        raise InputError(
            f"{option} finds no group in {len(missed):,} of the {len(paths):,} paths: "
            f"{some(missed, 3)}. Widen the pattern, or rename or remove those files.{other_cause}"
        )
    remedy = f"Put brackets around just the part of a path that names its group.{other_cause}"
    return _telling(groups, option, f"{paths[0]} is in {str(groups[0])!r}", remedy)


def groups_by_column(column: str, cells: Sequence[str], paths: Sequence[str]) -> GroupNames:
    """Spellings that differ only in case or spacing are one group, which is the safe reading."""
    if empty := [path for path, cell in zip(paths, cells, strict=True) if not cell]:
        raise InputError(
            f"The column {column!r} is empty for {len(empty):,} image(s): {some(empty, 3)}. Fill "
            "it in, or delete those lines."
        )
    groups = np.array([gist(cell) for cell in cells], str)
    remedy = "Name the column that holds each image's slide, patient or video."
    return _telling(groups, spell("group_by", column), f"{paths[0]} is in {cells[0]!r}", remedy)


def groups_of_array(values: ArrayLike, count: int, name: str) -> GroupNames:
    """Returns the groups of `count` images from an array, which messages call `name`."""
    groups = np.asarray(values).astype(str)
    if groups.shape not in ((count,), (count, 1)):
        raise InputError(
            f"There are {count:,} images, but {name} has the shape {groups.shape}. Give one group "
            "an image."
        )
    groups = groups.ravel()
    if len(empty := np.flatnonzero(np.isin(groups, _NO_GROUP))):
        raise InputError(f"{name} has no group for image {empty[0]}. Give each image one.")
    remedy = "Give each image's slide, patient or video."
    return _telling(groups, name, f"image 0 is in {str(groups[0])!r}", remedy)


def count_groups(groups: GroupNames | None) -> int | None:
    return None if groups is None else len(np.unique(groups))


def in_groups(count: int | None) -> str:
    """Completes "500 images", if they have groups."""
    return f" in {count:,} group{'s' * (count > 1)}" if count else ""


def _found(match: re.Match[str] | None) -> str:
    """Of alternatives that each capture, the one that matched counts."""
    if match is None:
        return ""
    return next((text for text in match.groups() or [match[0]] if text is not None), "")


def _no_such_column(text: str, columns: Sequence[str]) -> str:
    if not columns:
        return ""
    nearest = difflib.get_close_matches(text, columns, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f" Nor is it one of the columns, which are {some(columns, 12)}.{hint}"


def _telling(groups: GroupNames, cause: str, example: str, remedy: str) -> GroupNames:
    """Refuses groups that keep nothing together, or nothing apart."""
    count = count_groups(groups)
    if count in (1, len(groups)):
        how = "all images in one group" if count == 1 else "every image in a group of its own"
        raise InputError(f"{cause} puts {how}: {example}. {remedy}")
    return groups
