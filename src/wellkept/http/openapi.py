"""The OpenAPI document, generated from the same declarations as the routes."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from wellkept.api.http_protocol import PASSWORD_HEADER, PROJECT_HEADERS, USER_HEADER, get_path_parameters, has_body
from wellkept.api.operation import Operation
from wellkept.api.store import OPERATIONS
from wellkept.validation import get_type_adapter

_KEY_SECURITY: list[dict[str, list[str]]] = [{"bearer": []}, {"apiKey": []}]
_PROJECT_HEADER_DESCRIPTIONS = {
    "name": "The caller's current project, percent-encoded. Without it, there is none.",
    "origin": "The project's git origin, which distinguishes projects of the same name.",
    "path": "The project's directory, which identifies a project that has no origin.",
    "checkout": "The key in the checkout's marker file, which outlasts a move and a change of origin.",
}
_USER_SCHEMA = {
    "type": "string",
    "minLength": 1,
    "description": "The end user whose memory to use, percent-encoded. Without it, the namespace's own is used.",
}
_ERROR_SCHEMA = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {
                "code": {"type": "string", "examples": ["invalid_input", "unauthorized", "not_found"]},
                "message": {"type": "string", "description": "The cause, and the next step."},
            },
        }
    },
}


@cache
def build_openapi_document() -> dict[str, Any]:
    results, definitions = TypeAdapter.json_schemas(
        [(name, "serialization", get_type_adapter(operation.result_type)) for name, operation in OPERATIONS.items()],
        ref_template="#/components/schemas/{model}",
    )
    paths: dict[str, dict[str, Any]] = {}
    for name, operation in sorted(OPERATIONS.items(), key=lambda pair: pair[1].path):
        specification = _describe_operation(operation, results[name, "serialization"])
        paths.setdefault(operation.path, {})[operation.method.lower()] = specification
    return {
        "openapi": "3.1.0",
        "info": {"title": "wellkept", "version": version("wellkept"), "summary": "Long-term memory for AI agents."},
        "security": _KEY_SECURITY,
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"] | {"Error": _ERROR_SCHEMA},
            "parameters": {
                f"project_{field_name}": _describe_parameter(
                    PROJECT_HEADERS[field_name], "header", {"type": "string", "description": text}
                )
                for field_name, text in _PROJECT_HEADER_DESCRIPTIONS.items()
            }
            | {"user": _describe_parameter(USER_HEADER, "header", dict(_USER_SCHEMA))},
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    }


def _describe_operation(operation: Operation[..., Any], result: dict[str, Any]) -> dict[str, Any]:
    schema = operation.build_schema()
    path_parameters = get_path_parameters(operation)
    properties = schema.get("properties", {})
    required = [name for name in schema.get("required", ()) if name not in path_parameters]
    parameters = [_describe_parameter(name, "path", properties.pop(name), required=True) for name in path_parameters]
    specification: dict[str, Any] = {"operationId": operation.name, "summary": operation.doc, "parameters": parameters}
    if not has_body(operation):
        if password := properties.pop("password", None):
            password["description"] += " Percent-encoded."
            parameters.append(_describe_parameter(PASSWORD_HEADER, "header", password))
        parameters += [
            _describe_parameter(name, "query", property_schema, required=name in required)
            for name, property_schema in properties.items()
        ]
    elif properties:
        body = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        specification["requestBody"] = {"required": bool(required)} | _describe_json_content(body)
    parameters += [
        {"$ref": f"#/components/parameters/project_{field_name}"} for field_name in _PROJECT_HEADER_DESCRIPTIONS
    ]
    parameters.append({"$ref": "#/components/parameters/user"})
    if operation.allows_anonymous:
        specification["security"] = [*_KEY_SECURITY, {}]
    specification["responses"] = {
        "200": {"description": "The result. Fields that do not apply are omitted."} | _describe_json_content(result),
        "default": {"description": "An error."} | _describe_json_content({"$ref": "#/components/schemas/Error"}),
    }
    return specification


def _describe_parameter(name: str, location: str, schema: dict[str, Any], *, required: bool = False) -> dict[str, Any]:
    description = schema.pop("description", "")
    return {"name": name, "in": location, "required": required, "description": description, "schema": schema}


def _describe_json_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
