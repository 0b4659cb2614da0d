"""Lists each tool's input schema in the subset of JSON Schema that common clients and model APIs accept.

One rejected keyword makes such a client drop the tool, or fail every request. Arguments are validated by the tools'
pydantic models, never by the listed schema, so a keyword that is omitted here is still enforced.
"""

import json
from collections.abc import Sequence
from typing import Any

from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools import Tool
from fastmcp.utilities.json_schema import dereference_refs
from mcp_types import ListToolsRequest

type Schema = dict[str, Any]

# Gemini's `Schema` type is the narrowest of the formats. These of its keywords hold no subschema.
COPIED_KEYWORDS = frozenset(
    {"type", "description", "default", "enum", "required", "pattern"}
    | {"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"}
)
EXCLUSIVE_BOUNDS = {"exclusiveMinimum": ("minimum", "Greater than"), "exclusiveMaximum": ("maximum", "Less than")}


class PortableSchemaMiddleware(Middleware):
    def __init__(self, omitted_parameters: Sequence[str]) -> None:
        self._omitted_parameters = omitted_parameters

    async def on_list_tools(
        self, context: MiddlewareContext[ListToolsRequest], call_next: CallNext[ListToolsRequest, Sequence[Tool]]
    ) -> Sequence[Tool]:
        tools = []
        for tool in await call_next(context):
            schema = simplify_schema(dereference_refs(tool.parameters))
            for name in self._omitted_parameters:
                schema["properties"].pop(name, None)
            tools.append(tool.model_copy(update={"parameters": schema}))
        return tools


def simplify_schema(schema: Schema) -> Schema:
    """Return `schema`, which has no `$ref`, with portable keywords only.

    A constraint that a caller needs to know, and that no portable keyword expresses, moves to the description.
    """
    result = {keyword: value for keyword, value in schema.items() if keyword in COPIED_KEYWORDS and value is not None}
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return _simplify_union(alternatives, result)
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if not all(isinstance(value, str) and value for value in result.get("enum", ())):
        _append_description(result, f"One of {json.dumps(result.pop('enum'))}")
    for keyword, (inclusive_keyword, comparison) in EXCLUSIVE_BOUNDS.items():
        if keyword in schema:
            result[inclusive_keyword] = schema[keyword]
            _append_description(result, f"{comparison} {schema[keyword]}")
    if schema.get("type") == "array":
        result["items"] = simplify_schema(schema.get("items", {}))
    if schema.get("type") == "object":
        result["properties"] = {name: simplify_schema(value) for name, value in schema.get("properties", {}).items()}
        if isinstance(value_schema := schema.get("additionalProperties"), dict) and value_schema:
            _append_description(result, f"Any keys; each value is {json.dumps(simplify_schema(value_schema))}")
    return result


def _simplify_union(alternatives: list[Schema], annotations: Schema) -> Schema:
    """Return the union of `alternatives` without `null`: a caller omits an optional parameter instead."""
    simplified = [simplify_schema(alternative) for alternative in alternatives if alternative.get("type") != "null"]
    if len(simplified) > 1:
        return {"anyOf": simplified} | annotations
    result = simplified[0] | annotations
    if "description" in annotations and "description" in simplified[0]:
        _append_description(result, simplified[0]["description"])
    return result


def _append_description(schema: Schema, sentence: str) -> None:
    schema["description"] = ". ".join(filter(None, (schema.get("description", "").rstrip("."), sentence)))
