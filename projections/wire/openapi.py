"""The API's description in OpenAPI 3.1, made from the routes' own types."""

from typing import Any

from msgspec.json import schema_components

from projections.wire import routes
from projections.wire.api import Problem
from projections.wire.queries import Query
from projections.wire.routes import Route

Schema = dict[str, Any]
ERRORS = {
    "400": "The body or the address does not fit this description.",
    "404": "It names a folder, agent, session or other thing that is not there.",
    "409": "Not possible now or, with `usage`, with these settings, choices or ambiguous name.",
    "413": "The body is too large.",
    "426": "The daemon is older than the client's `Orq-Build` header.",
    "503": "The log cannot be written.",
}
# What an answer names, for the routes that take it next.
_SESSION = {"session": "$response.body#/session"}
_OF_A_SESSION = {routes.REPORT: _SESSION, routes.LATEST_EVENTS: _SESSION}
_OF_A_REQUEST = _OF_A_SESSION | {routes.REQUEST: _SESSION | {"request": "$response.body#/request"}}
LINKS: dict[Route[Any, Any], dict[Any, dict[str, str]]] = {
    routes.SEND: _OF_A_REQUEST,
    routes.TALK: _OF_A_REQUEST,
    routes.FORK: _OF_A_SESSION,
    routes.AGENT: _OF_A_SESSION,
    routes.QUESTIONS: {routes.ANSWER: {"id": "$response.body#/0/id"}},
    routes.ATTACH: {routes.PROGRAM_TOOLS: {"token": "$response.body#/token"}},
}


def description(version: str) -> Schema:
    shapes = [Problem, *(shape for route in routes.ROUTES for shape in _shapes(route))]
    found, components = schema_components(shapes, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(shapes, found, strict=True))
    names = {route: name for name, route in vars(routes).items() if isinstance(route, Route)}
    paths: dict[str, Schema] = {}
    for route, name in names.items():
        operation: Schema = {"operationId": name.lower(), "responses": _responses(route, schemas)}
        operation |= _input(route, schemas[route.input], components[route.input.__name__])
        if route in LINKS:
            operation["responses"]["200"]["links"] = {
                names[to].lower(): {"operationId": names[to].lower(), "parameters": parameters}
                for to, parameters in LINKS[route].items()
            }
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "orq", "version": version},
        "paths": paths,
        "components": {"schemas": components},
    }


def _shapes(route: Route[Any, Any]) -> list[Any]:
    return [route.input, route.output, *(route.streams or {}).values()]


def _input(route: Route[Any, Any], reference: Schema, shape: Schema) -> Schema:
    in_query, parameters = issubclass(route.input, Query), []
    for name, field in shape["properties"].items():
        if f"{{{name}}}" in route.path:
            parameters.append(_parameter(name, "path", field, required=True))
        elif in_query:
            parameters.append(_parameter(name, "query", field, required=name in shape["required"]))
    if in_query:
        return {"parameters": parameters}
    return {"parameters": parameters, "requestBody": {"required": True} | _json(reference)}


def _parameter(name: str, place: str, field: Schema, required: bool) -> Schema:
    if not required:  # an empty value counts as not given
        field = {"anyOf": [field, {"type": "string", "maxLength": 0}]}
    elif field.get("type") == "string":
        field = {"minLength": 1} | field
    return {"name": name, "in": place, "required": required, "schema": field}


def _responses(route: Route[Any, Any], schemas: dict[Any, Schema]) -> Schema:
    success = {"description": "Done."} | _json(schemas[route.output])
    if route.streams:
        named = [schemas[shape] for shape in dict.fromkeys(route.streams.values())]
        shapes = {"anyOf": [schemas[route.output], *named]}
        text = {"type": "string"}
        data = text | {"contentMediaType": "application/json", "contentSchema": shapes}
        event = {"type": "object", "properties": {"id": text, "event": text, "data": data}}
        success = {
            "description": "Server-sent events, each of this shape.",
            "content": {"text/event-stream": {"schema": event}},
        }
    problem = _json(schemas[Problem])
    return {"200": success} | {code: {"description": why} | problem for code, why in ERRORS.items()}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
