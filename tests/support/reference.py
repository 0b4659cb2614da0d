"""Builds docs/reference.md from the server's tools, the commands and the settings. `make reference` writes it."""

import asyncio
import inspect
import json
import tempfile
from pathlib import Path

import typer
from fastmcp import Client

from cwac_mcp.cli import build_app
from cwac_mcp.config.settings import Settings
from cwac_mcp.server.app import build_server
from cwac_mcp.server.portable_schemas import PortableSchemaMiddleware
from cwac_mcp.services.container import Services
from tests.support.rule_tables import write_rule_tables

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"
HEADER = """\
# Reference

Every tool, resource, prompt, command and setting. `make reference` generates this page from the code: do not edit it.
"""
HINTS = {"read_only_hint": "read-only", "destructive_hint": "destructive", "open_world_hint": "reaches other machines"}


def format_table(headings, rows):
    def format_row(cells):
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in cells) + " |\n"

    return format_row(headings) + "|---" * len(headings) + "|\n" + "".join(map(format_row, rows)) if rows else ""


def format_type(schema):
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(format_type(option) for option in options if option.get("type") != "null"))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if "items" in schema:
        return f"list of {format_type(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict) and "properties" not in schema:
        return f"map to {format_type(values)}"
    if "minimum" in schema and "maximum" in schema:
        return f"{schema['type']}, {schema['minimum']} to {schema['maximum']}"
    return schema.get("type", "any")


def collect_fields(schema):
    """Return the fields of the object `schema`, or of the objects in its list, map or union."""
    inner = [
        *schema.get("anyOf", ()),
        *schema.get("oneOf", ()),
        schema.get("items"),
        schema.get("additionalProperties"),
    ]
    found = {name: (field, name in schema.get("required", ())) for name, field in schema.get("properties", {}).items()}
    for part in inner:
        found |= collect_fields(part) if isinstance(part, dict) else {}
    return found


def get_description(schema):
    return schema.get("description") or next(filter(None, map(get_description, schema.get("anyOf", ()))), "")


def iterate_parameter_rows(schema, prefix=""):
    for name, (field, required) in collect_fields(schema).items():
        default = field.get("default")
        default_text = "required" if required else "" if default in (None, [], {}, "") else f"`{json.dumps(default)}`"
        yield f"`{prefix}{name}`", format_type(field), default_text, get_description(field)
        if not prefix:
            yield from iterate_parameter_rows(field, f"{name}.")


def render_tool(tool):
    hints = [word for hint, word in HINTS.items() if getattr(tool.annotations, hint)]
    reply = ", ".join(f"`{name}`" for name in tool.output_schema["properties"])
    yield f"### `{tool.name}`\n"
    yield tool.description + "\n"
    yield format_table(("Parameter", "Type", "Default", "Meaning"), list(iterate_parameter_rows(tool.input_schema)))
    yield f"Reply: {reply}.\n"
    yield f"Marked: {', '.join(hints)}.\n" if hints else ""


def render_command(name, command):
    context = command.context_class(command, info_name=name)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    yield f"### `{name}`\n"
    yield inspect.cleandoc(command.help) + "\n"
    yield format_table(("Argument", "Meaning"), [(f"`{usage}`", text) for usage, text in records])


def iterate_setting_rows():
    for name, field in Settings.model_fields.items():
        default = "" if field.default_factory or field.default is None else f"`{field.default}`"
        yield f"`{name.upper()}`", default, field.description


async def build_reference(output_dir):
    server = build_server(Services(Settings(cwac_output_dir=output_dir)))
    server.middleware[:] = [entry for entry in server.middleware if not isinstance(entry, PortableSchemaMiddleware)]
    async with Client(server) as client:
        tools, prompts = await client.list_tools(), await client.list_prompts()
        resources = await client.list_resource_templates()
    root = typer.main.get_command(build_app())
    commands = {"cwac-mcp": root} | {f"cwac-mcp {name}": command for name, command in root.commands.items()}
    prompt_rows = [
        (f"`{prompt.name}`", ", ".join(f"`{one.name}`" for one in prompt.arguments or ()), prompt.description)
        for prompt in prompts
    ]
    parts = [
        HEADER,
        "## Tools\n",
        *(part for tool in tools for part in render_tool(tool)),
        "## Resources\n",
        format_table(
            ("URI", "Holds"), [(f"`{resource.uri_template}`", resource.description) for resource in resources]
        ),
        "## Prompts\n",
        format_table(("Prompt", "Arguments", "Meaning"), prompt_rows),
        "## Commands\n",
        *(part for name, command in commands.items() for part in render_command(name, command)),
        "## Settings\n",
        format_table(("Variable", "Default", "Meaning"), list(iterate_setting_rows())),
    ]
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    write_rule_tables()
    with tempfile.TemporaryDirectory() as output_directory:
        REFERENCE.write_text(asyncio.run(build_reference(output_directory)), encoding="utf-8")
