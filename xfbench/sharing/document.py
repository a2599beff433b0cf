"""The JSON text of a recipe: laid out to diff well, and read without trust."""

import json
import math
from collections.abc import Mapping
from typing import Any

from xfbench import limits
from xfbench.errors import RecipeError

_LINES, _FLOAT = "$lines", "$float"
_WIDTH = 120
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


def encode(value: Any) -> Any:
    """Plain data, with text split into its lines and with the floats that JSON lacks spelled."""
    if isinstance(value, str) and "\n" in value:
        return {_LINES: value.split("\n")}
    if isinstance(value, float) and not math.isfinite(value):
        return {_FLOAT: str(value)}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return value


def decode(value: Any, place: str, depth: int = 0) -> Any:
    """The inverse of `encode`."""
    limits.enforce(f"The nesting of {place}", depth, limits.RECIPE_DEPTH)
    if isinstance(value, list):
        return [decode(item, place, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if _LINES in value:
        lines = member(value, _LINES, list, place)
        return "\n".join(expect(line, str, f"{place}: each of {_LINES}") for line in lines)
    if _FLOAT in value:
        if value[_FLOAT] not in ("inf", "-inf", "nan"):
            raise RecipeError(f'{place}: {_FLOAT} must be "inf", "-inf" or "nan".')
        return float(value[_FLOAT])
    return {key: decode(item, place, depth + 1) for key, item in value.items()}


def layout(value: Any, indent: str = "") -> str:
    """JSON with one step, measurement or line of kernel text to a line."""
    flat = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if not isinstance(value, dict | list) or not value or (indent and _fits(value, flat)):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        items = [inner + layout(item, inner) for item in value]
    else:
        items = [f"{inner}{layout(key)}: {_member(key, v, inner)}" for key, v in value.items()]
    return f"{flat[0]}\n" + ",\n".join(items) + f"\n{indent}{flat[-1]}"


def _member(key: str, value: Any, indent: str) -> str:
    if key != _LINES:
        return layout(value, indent)
    return "[\n" + ",\n".join(f"{indent}  {layout(line)}" for line in value) + f"\n{indent}]"


def _fits(value: dict[str, Any] | list[Any], flat: str) -> bool:
    if f'"{_LINES}"' in flat:
        return False
    if isinstance(value, list):
        return len(flat) <= _WIDTH and not any(isinstance(item, dict) for item in value)
    return "steps" not in value and len(flat) <= 2 * _WIDTH


def parse(content: str | bytes) -> Any:
    """The data in JSON text. Bytes may be UTF-8, -16 or -32, with or without a BOM."""
    if isinstance(content, str):
        content = content.removeprefix("\ufeff")
    try:
        data = json.loads(content, object_pairs_hook=_unique)
        if isinstance(data, dict) and type(data.get("version")) is float:
            # The file has been through a program that writes 16 as 16.0.
            return json.loads(content, parse_float=_whole_if_it_can_be)
        return data
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise RecipeError(f"{place}: this is not valid JSON ({error.msg}).") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise RecipeError(f"line {line}: this is not UTF-8 text.") from None
    except RecursionError:
        raise RecipeError(f"it is nested past the limit of {limits.RECIPE_DEPTH} levels.") from None
    except ValueError:
        raise RecipeError("it holds a number with thousands of digits.") from None


def _whole_if_it_can_be(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) <= 2**53 else value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts, so a reader could be shown the other."""
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise RecipeError(f"the key {key[:80]!r} appears twice in one object.")
        data[key] = value
    return data


def expect(value: Any, kind: type, place: str) -> Any:
    """`value`, which must be a dict, a list or a str as `kind` says."""
    if not isinstance(value, kind):
        raise RecipeError(f"{place} must be {_KINDS[kind]}, not {describe(value)}.")
    return value


def member(data: dict[str, Any], key: str, kind: type, place: str) -> Any:
    """`data[key]`, which must be there and of this kind."""
    if key not in data:
        raise RecipeError(f'{place} has no "{key}".')
    return expect(data[key], kind, f'{place}: "{key}"')


def whole(value: Any, place: str, least: int = 0, most: int = 2**62) -> int:
    """`value` as an integer within these bounds."""
    if type(value) is not int or not least <= value <= most:
        span = "" if most == 2**62 else f" from {least} to {most}"
        raise RecipeError(f"{place} must be a whole number{span}, not {describe(value)}.")
    return value


def amount(value: Any, place: str) -> float:
    """`value` as a finite number that is not negative."""
    if type(value) not in (int, float) or not 0 <= value < 1e300:
        raise RecipeError(f"{place} must be a number, at least 0, not {describe(value)}.")
    return float(value)


def describe(value: Any) -> str:
    """A short account of a piece of JSON."""
    return _KINDS[type(value)] if isinstance(value, dict | list) else json.dumps(value)[:60]
