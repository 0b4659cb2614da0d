"""The files that release 0.1.0 wrote, in tests/released, and the site that it scanned."""

import shutil
from pathlib import Path

from tests.support.sites import BAD_IMAGE, Reply, build_page

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"
RECORDED_ORIGIN = b"127.0.0.1:45678"
PAGE_COUNT = 8
CLOSED_SHADOW_ROOT = (
    '<div id="host"></div><script>host.attachShadow({mode: "closed"}).innerHTML = "<p>Inside</p>"</script>'
)


def build_routes():
    """Return the routes of the scanned site: pages with issues and coverage gaps, and each kind of page outcome."""
    paths = [f"/page{number}" for number in range(PAGE_COUNT)] + ["/gaps", "/missing", "/broken", "/data", "/moved"]
    links = "".join(f'<li><a href="{path}">{path}</a></li>' for path in paths)
    routes = {
        f"/page{number}": build_page(f"<h1>Page {number}</h1>{BAD_IMAGE * (number % 3)}", title=f"=Page {number}")
        for number in range(PAGE_COUNT)
    }
    return routes | {
        "/": build_page(f'<h1>Home</h1><input id="query"><ul>{links}</ul>'),
        "/gaps": build_page(f'{BAD_IMAGE}<iframe title="Map" src="/missing"></iframe>{CLOSED_SHADOW_ROOT}'),
        "/broken": Reply("Broken", 500),
        "/data": Reply("{}", headers={"Content-Type": "application/json"}),
        "/moved": Reply("", 302, {"Location": "/"}),
    }


def copy_released_files(site, output_directory):
    """Copy the released files to `output_directory`, with the port of `site` in place of the recorded one."""
    origin = site.origin.removeprefix("http://").encode()
    assert len(origin) == len(RECORDED_ORIGIN), "committed.json holds file lengths"
    shutil.copytree(RELEASED_DIRECTORY / "format_1", output_directory)
    for path in filter(Path.is_file, output_directory.rglob("*")):
        path.write_bytes(path.read_bytes().replace(RECORDED_ORIGIN, origin))
