"""Options are fields of pydantic models: declared once, for Python, the CLI and study files."""

import functools
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self, TypeAlias

import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticCustomError

from tfinv.errors import InputError, unknown
from tfinv.spelling import FLAGS, Flag, spell


class Options(pydantic.BaseModel):
    """Checked settings that cannot change."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        FLAGS.update({name: _flag(x) for name, x in cls.model_fields.items() if x.description})

    @classmethod
    def own(cls, given: Mapping[str, object]) -> dict[str, object]:
        """Returns those of the given options that are its own, and not None."""
        return {name: given[name] for name in cls.model_fields if given.get(name) is not None}

    @classmethod
    def of(cls, given: Mapping[str, object] | None = None, /, **more: object) -> Self:
        """Takes its own options from among those given. None stands for the default."""
        values = {**(given or {}), **more}
        with as_input_errors():
            return cls.model_validate(
                {key: values[key] for key in values if values[key] is not None}
            )


def option(
    default: object,
    text: str,
    metavar: str | None = None,
    *,
    repeated: bool = False,
    negatable: bool = False,
    **field: Any,
) -> Any:
    """Declares an option. `text` and `metavar` are what `--help` shows of it.

    Args:
        repeated: Its flag is given once for each value.
        negatable: A switch that a verb may turn on by itself, and that so needs a --no- form.
    """
    flag: dict[str, Any] = {"repeated": repeated, "negatable": negatable or default is True}
    return pydantic.Field(default, description=text, title=metavar, json_schema_extra=flag, **field)


def _flag(field: FieldInfo) -> Flag:
    declared = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    if declared.get("repeated"):
        return Flag("repeated")
    is_tuple = typing.get_origin(parsed_type(field.annotation)) is tuple
    return Flag("apart" if is_tuple else "joined", bool(declared.get("negatable")))


def parsed_type(annotation: object) -> Any:
    """Returns the type that a command parses. Any other stays text, for pydantic to read."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated or (origin in (typing.Union, types.UnionType) and type(None) in parts):
        return parsed_type(parts[0])
    if origin is tuple and ... not in parts:
        return tuple[*map(parsed_type, parts)]  # type: ignore[misc]
    return annotation if annotation in (bool, int, float) else str


def expecting(words: str, refused: type | tuple[type, ...] = ()) -> pydantic.WrapValidator:
    """Gives one message, in these words, for all that the annotations before it refuse."""

    def check(value: object, validate: pydantic.ValidatorFunctionWrapHandler) -> object:
        mistake = PydanticCustomError("expected", "{words}", {"words": words})
        if isinstance(value, refused):
            raise mistake
        try:
            return validate(value)
        except pydantic.ValidationError:
            raise mistake from None

    return pydantic.WrapValidator(check)


def between(least: float, most: float | None = None) -> pydantic.GetPydanticSchema:
    """Bounds an int or a float. It refuses True, which pydantic would read as 1."""
    span = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"

    def schema(kind: type, build: pydantic.GetCoreSchemaHandler) -> Any:
        words = expecting(f"a {'whole number' if kind is int else 'number'} {span}", refused=bool)
        return build.generate_schema(Annotated[kind, pydantic.Field(ge=least, le=most), words])

    return pydantic.GetPydanticSchema(schema)


def two(example: str) -> pydantic.BeforeValidator:
    """Words the error for what is no pair, and leaves each number to its own check."""
    words = expecting(f"two numbers, such as {example}")
    pair = Annotated[tuple[object, object], words]
    return pydantic.BeforeValidator(lambda value: type_adapter(pair).validate_python(value))


def split_list(value: object) -> object:
    """Reads text such as "a,b" or "a b" as a list."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


Count: TypeAlias = Annotated[int, between(1)]
Seed: TypeAlias = Annotated[int, between(0, 2**31 - 1)]
Switch: TypeAlias = Annotated[bool, expecting("true or false", refused=str)]


type_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = functools.lru_cache(pydantic.TypeAdapter)


def checked(name: str | None, value: object, kind: object) -> Any:
    """Checks a value against a type. Without a name, an error names the key that is wrong."""
    with as_input_errors(name):
        return type_adapter(kind).validate_python(value)


@contextmanager
def as_input_errors(argument: str | None = None) -> Iterator[None]:
    """Turns pydantic's first complaint into a sentence that names the argument."""
    try:
        yield
    except pydantic.ValidationError as error:
        mistake = error.errors()[0]
        keys = [key for key in mistake["loc"] if isinstance(key, str)]
        raise explain(mistake, argument or ".".join(keys)) from None


def explain(mistake: ErrorDetails, name: str) -> InputError:
    value, details = mistake["input"], mistake.get("ctx", {})
    match mistake["type"]:
        case "expected":
            return InputError(f"{spell(name)} must be {details['words']}, not {value!r}.")
        case "literal_error":
            return unknown(spell(name), value, re.findall(r"\b(?!or\b)\w+", details["expected"]))
        case "value_error":
            return InputError(str(details["error"]))
        case "missing":
            return InputError(f"{spell(name)} is missing.")
    return InputError(f"{spell(name)}: {mistake['msg']}, not {value!r}.")
