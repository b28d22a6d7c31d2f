"""Rejects request parameters that FastAPI would silently ignore.

An ignored `text` or `false_match_rate` would weaken a verification. The application's OpenAPI
schema defines each route's parameters, so a new route needs no code here.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from typing import Any

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile

MAX_REPORTED_ERRORS = 5
MAX_NAME_LENGTH = 60  # characters of an unknown name that are compared and echoed
SYNONYMS = {
    "prompt": "text",
    "phrase": "text",
    "passphrase": "text",
    "transcript": "text",
    "words": "text",
    "digits": "text",
    "file": "clip",
    "audio": "clip",
    "video": "clip",
    "person": "name",
    "speaker": "name",
    "user": "name",
    "far": "false_match_rate",
    "fmr": "false_match_rate",
    "threshold": "false_match_rate",
}
FORM_MEDIA_TYPES = "multipart/form-data", "application/x-www-form-urlencoded"


class Location(StrEnum):
    PATH = "path parameter"
    QUERY = "query parameter"
    FORM = "form field"
    JSON = "JSON key"


@dataclass(frozen=True)
class Parameter:
    location: Location
    is_repeatable: bool


async def reject_ignored_parameters(request: Request) -> None:
    """An application-wide dependency, which runs before any route handler.

    Raises:
        HTTPException: 422 for a parameter that is unknown, in the wrong location, repeated although
            scalar, or empty; and for a body that the route does not read.
    """
    parameters = _get_parameters(request)
    errors = list(_find_errors(request.query_params.multi_items(), Location.QUERY, parameters))
    locations = {parameter.location for parameter in parameters.values()}
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)):
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not locations & {Location.FORM, Location.JSON}:
            errors.append("This route takes no request body.")
        elif media_type.endswith("json"):
            errors += _find_errors(await _read_json_items(request), Location.JSON, parameters)
        elif media_type in FORM_MEDIA_TYPES and Location.FORM in locations:
            errors += _find_errors((await request.form()).multi_items(), Location.FORM, parameters)
        else:
            expected = FORM_MEDIA_TYPES[0] if Location.FORM in locations else "application/json"
            errors.append(f"Content-Type must be {expected}, got {media_type[:MAX_NAME_LENGTH]!a}.")
    if errors:
        raise HTTPException(422, " ".join(errors[:MAX_REPORTED_ERRORS]))


def _get_parameters(request: Request) -> dict[str, Parameter]:
    """Return the route's parameters by name. A route outside the schema has none."""
    openapi = request.app.openapi()
    operations = openapi["paths"].get(request.scope["route"].path_format, {})
    operation = operations.get(request.method.lower(), {})
    parameters = {
        item["name"]: Parameter(Location[item["in"].upper()], _is_array(item["schema"]))
        for item in operation.get("parameters", [])
        if item["in"] in ("path", "query")
    }
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        location = Location.JSON if media_type == "application/json" else Location.FORM
        schema = content["schema"]
        if "$ref" in schema:
            schema = openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for name, field in schema.get("properties", {}).items():
            parameters[name] = Parameter(location, location is Location.FORM and _is_array(field))
    return parameters


def _is_array(schema: dict[str, Any]) -> bool:
    return any(option.get("type") == "array" for option in schema.get("anyOf", [schema]))


async def _read_json_items(request: Request) -> Sequence[tuple[str, Any]]:
    """Return the pairs of a JSON object, duplicates included. FastAPI reports any other body."""
    try:
        body = json.loads(await request.body(), object_pairs_hook=tuple)
    except ValueError, RecursionError:
        return ()
    return body if isinstance(body, tuple) else ()


def _find_errors(
    items: Sequence[tuple[str, Any]], location: Location, parameters: dict[str, Parameter]
) -> Iterator[str]:
    empty_names = {name for name, value in items if _is_empty(value, parameters.get(name))}
    for name, count in Counter(name for name, _ in items).items():
        parameter = parameters.get(name)
        if parameter is None:
            name = name[:MAX_NAME_LENGTH]
            yield f"Unknown {location} {name!a}. {_suggest_name(name, parameters)}"
        elif parameter.location is not location:
            yield f"{name!a} must be a {parameter.location}, not a {location}."
        elif count > 1 and not parameter.is_repeatable:
            yield f"The {location} {name!a} was sent {count} times. Send it once."
        elif name in empty_names:
            yield f"The {location} {name!a} is empty. Send a value, or omit it."


def _is_empty(value: Any, parameter: Parameter | None) -> bool:
    """An empty string in a repeatable field is kept: it is the transcript of one clip."""
    if isinstance(value, UploadFile):
        return not value.filename and not value.size
    return value == "" and not (parameter and parameter.is_repeatable)


def _suggest_name(name: str, valid_names: Iterable[str]) -> str:
    targets = {valid_name: valid_name for valid_name in valid_names}
    if not targets:
        return "This route takes no parameters."
    listing = ", ".join(targets)
    targets |= {synonym: target for synonym, target in SYNONYMS.items() if target in targets}
    (nearest,) = get_close_matches(name.lower(), targets, n=1, cutoff=0)
    return f"Did you mean {targets[nearest]!a}? Valid names: {listing}."
