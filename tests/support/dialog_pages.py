"""Pages with a dialog that opens on load. Each dialog fails `DIALOG_RULES`, and each page `PAGE_RULES`."""

import io

from PIL import Image, ImageChops

from tests.support.sites import BAD_IMAGE, build_page

CONTENT = f"<main><h1>Fees</h1><p>What our services cost.</p>{BAD_IMAGE}<input></main>"
PAGE_RULES = ["image-alt", "label"]
DIALOG_RULES = ["button-name"]
NAMELESS_BUTTON = '<button type="button" id="nameless" style="width:30px;height:30px"></button>'
COOKIE_TEXT = "<p>We use cookies to measure how this site is used.</p>"
BACKDROP = "position:fixed;inset:0;background:rgba(0,0,0,.6)"
PANEL = "position:fixed;top:20%;left:10%;right:10%;background:#fff;padding:1em"
BAR = "position:fixed;bottom:0;left:0;right:0;background:#fff"
REMOVE = "document.getElementById('layer').remove()"


def build_button(label, answer, action=REMOVE):
    """Return a button that reports `answer` to the server, as a request for `/answer/<answer>`, and runs `action`."""
    return f"<button type=button onclick=\"fetch('/answer/{answer}');{action}\">{label}</button>"


def build_choices(action=REMOVE, accept="Accept all", reject="Reject all"):
    return build_button(accept, "accept", action) + build_button(reject, "reject", action)


def build_modal(body, content=CONTENT, script=""):
    """Return a page with `body` in a native modal dialog."""
    dialog = f'<dialog id="layer" aria-label="Notice">{body}{NAMELESS_BUTTON}</dialog>'
    return build_page(f"{content}{dialog}<script>document.getElementById('layer').showModal();{script}</script>")


def build_overlay(body, content=CONTENT, attributes="", script=""):
    """Return a page with `body` in a fixed panel, beside a backdrop."""
    panel = f'<div {attributes} style="{PANEL}">{body}{NAMELESS_BUTTON}</div>'
    layer = f'<div id="layer"><div style="{BACKDROP}"></div>{panel}</div>'
    return build_page(f"{content}{layer}<script>{script}</script>")


def build_banner(body, content=CONTENT):
    """Return a page with `body` in a bar that is fixed to the bottom of the viewport."""
    return build_page(f'{content}<div id="layer" style="{BAR}">{body}{NAMELESS_BUTTON}</div>')


def get_answers(site):
    """Return the distinct answers that the buttons reported to `site`."""
    return {path.removeprefix("/answer/") for _, path in site.requests if path.startswith("/answer/")}


BLUE_IMAGE = BAD_IMAGE.replace("<img", '<img width="60" height="30" style="background:#00f"')
_IMAGE_CONTENT = f"<main><h1>Fees</h1><p>{BLUE_IMAGE}</p></main>"
_TOP_BAR = "position:fixed;top:0;left:0;right:0;height:200px;background:#fff"
COVERED_IMAGE_PAGES = {
    "consent banner": build_page(
        f'{_IMAGE_CONTENT}<div role="dialog" aria-label="Cookies" style="{_TOP_BAR}">{COOKIE_TEXT}</div>'
    ),
    "modal": build_modal(COOKIE_TEXT + build_choices(), _IMAGE_CONTENT).replace(NAMELESS_BUTTON, ""),
    "fixed header": build_page(f'<header style="{_TOP_BAR}"><nav><a href="/">Home</a></nav></header>{_IMAGE_CONTENT}'),
}


def is_outlined_element_blue(screenshot):
    """Return whether the centre of the red outline in `screenshot` is pure blue, so neither covered nor dimmed."""
    image = Image.open(io.BytesIO(screenshot)).convert("RGB")
    red, green, _ = image.split()
    is_red = ImageChops.darker(
        red.point(lambda value: 255 * (value > 170)), green.point(lambda value: 255 * (value < 70))
    )
    left, top, right, bottom = is_red.getbbox()
    centre = image.getpixel(((left + right) // 2, (top + bottom) // 2))
    return max(centre[:2]) < 12 and centre[2] > 243
