"""What a client sees over stdio: schemas that it accepts, and advice that fits its timeout."""

import re
from pathlib import Path
from typing import Annotated, Literal

import pytest
from jsonschema import Draft7Validator, Draft202012Validator
from pydantic import Field, TypeAdapter

from cwac_mcp.server.portable_schemas import simplify_schema
from tests.support.mcp import start_stdio_server

ROOT = Path(__file__).parents[2]
ACCEPTED_KEYWORDS = {"type", "description", "default", "enum", "required", "pattern", "properties", "items", "anyOf"}
ACCEPTED_KEYWORDS |= {"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"}
MAX_CALL_SECONDS = 50


@pytest.fixture(scope="module", params=["auto", "legacy"])
async def server(request, tmp_path_factory):
    async with start_stdio_server(tmp_path_factory.mktemp("output"), mode=request.param) as server:
        yield server


@pytest.fixture(scope="module")
async def tools(server):
    return {tool.name: tool for tool in await server.client.list_tools()}


def walk_schema(schema, path):
    yield path, schema
    for name, child in schema.get("properties", {}).items():
        yield from walk_schema(child, f"{path}.{name}")
    for child in [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else [])]:
        yield from walk_schema(child, f"{path}[]")


async def test_input_schemas_use_only_portable_keywords(tools):
    for name, tool in tools.items():
        assert tool.input_schema["type"] == "object" and "anyOf" not in tool.input_schema
        Draft7Validator.check_schema(tool.input_schema)
        for path, schema in walk_schema(tool.input_schema, name):
            assert schema.keys() <= ACCEPTED_KEYWORDS, path
            assert "anyOf" in schema or schema["type"] in ("object", "array", "string", "integer", "number", "boolean")
            assert ("items" in schema) == (schema.get("type") == "array"), path
            assert ("properties" in schema) == (schema.get("type") == "object"), path
            assert set(schema.get("required", ())) <= schema.get("properties", {}).keys(), path
            assert all(isinstance(value, str) and value for value in schema.get("enum", ())), path
            assert schema.get("default", "") is not None, path


async def test_listed_schema_accepts_maps_and_unions(tools):
    schema = tools["cwac_scan"].input_schema
    arguments = {
        "urls": ["localhost:1", {"url": "localhost:2", "organisation": "Two"}],
        "plugins": {"title_audit": False},
        "viewport_sizes": {"phone": {"width": 320, "height": 450}},
        "ignore": ["label", {"selector": "nav"}],
    }
    assert Draft202012Validator(schema).is_valid(arguments)
    assert not Draft202012Validator(schema).is_valid({"urls": [{"organisation": "No URL"}]})
    assert '"width"' in schema["properties"]["viewport_sizes"]["description"]


@pytest.mark.parametrize(
    ("tool", "arguments", "parameter"),
    [
        ("cwac_scan", {"deadline_hours": 0}, "deadline_hours"),
        ("cwac_scan", {"viewport_sizes": {"n" * 41: {"width": 320, "height": 450}}}, "viewport_sizes"),
        ("cwac_scan", {"viewport_sizes": {}}, "viewport_sizes"),
        ("cwac_scan", {"plugins": {"title_audit": []}}, "plugins.title_audit"),
        ("cwac_scan", {"max_pages": 1}, "max_pages"),
        ("cwac_list_scans", {"count": 1}, "count"),
    ],
)
async def test_omitted_keywords_are_still_enforced(server, tools, tool, arguments, parameter):
    assert parameter in await server.get_tool_error(tool, **arguments)


async def test_null_is_still_accepted_for_an_optional_parameter(server, tools):
    omitted = await server.get_tool_error("cwac_get_results", scan_id="latest")
    assert await server.get_tool_error("cwac_get_results", scan_id="latest", rule=None) == omitted


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (Literal["only"], {"type": "string", "enum": ["only"]}),
        (Literal[1, 2], {"type": "integer", "description": "One of [1, 2]"}),
        (Annotated[float, Field(lt=1)] | None, {"type": "number", "maximum": 1, "description": "Less than 1"}),
        (set[Path], {"type": "array", "items": {"type": "string"}}),
    ],
)
def test_simplify_schema(annotation, expected):
    assert simplify_schema(TypeAdapter(annotation).json_schema()) == expected


async def test_advised_waits_fit_a_60_second_client_timeout(server, tools):
    prompt = await server.client.get_prompt("audit_site", {"urls": "localhost:1"})
    skill = (ROOT / "plugin/skills/accessibility/SKILL.md").read_text()
    workflows = [server.client.instructions, prompt.messages[0].content.text, skill]
    documents = [path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    for text in [*workflows, *documents, *(tool.description for tool in tools.values())]:
        waits = [int(seconds) for seconds in re.findall(r'wait_seconds"?[=:] ?(\d+)', text)]
        assert waits or text not in workflows
        assert all(seconds < MAX_CALL_SECONDS for seconds in waits)
    assert len(server.client.instructions) <= 2048
    assert tools["axe_panel_scan"].input_schema["properties"]["timeoutMs"]["default"] < MAX_CALL_SECONDS * 1000
