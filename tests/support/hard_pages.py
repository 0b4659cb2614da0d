"""Pages that break scanners from the inside. Each is a map of routes with its page at "/"."""

from tests.support.sites import BAD_IMAGE, Reply, build_page


def _stream_forever(request):
    request.send_response(200)
    request.send_header("Content-Type", "text/html")
    request.end_headers()
    request.wfile.write(build_page(BAD_IMAGE).removesuffix("</body></html>").encode() + b" " * 2048)
    request.server.closing.wait()


def _build_csp_routes(policy):
    return {"/": Reply(build_page(BAD_IMAGE), headers={"Content-Security-Policy": policy})}


def _build_script_routes(script, body=BAD_IMAGE, **routes):
    return {
        "/": build_page(f"{body}<script>{script}</script>"),
        **{f"/{path}": reply for path, reply in routes.items()},
    }


_ADD_IMAGE = f"document.body.insertAdjacentHTML('afterbegin', '{BAD_IMAGE}')"
_SPINNER = """<style>@keyframes spin { to { rotate: 360deg } } @keyframes fade { from { opacity: .2 } }</style>
    <div id="spinner" style="width: 9px; height: 9px; animation: spin 1s infinite"></div>"""

# Each is audited, and its one finding is a bad image.
AUDITED = {
    "no sources allowed": _build_csp_routes("default-src 'none'"),
    "trusted types": _build_csp_routes("require-trusted-types-for 'script'; trusted-types 'none'"),
    "sandboxed by policy": _build_csp_routes("sandbox"),
    "replaced globals": _build_script_routes(
        "Promise = Map = Set = WeakMap = JSON = Reflect = null; Array.prototype.map = Element.prototype.matches = null"
    ),
    "module globals": _build_script_routes(
        "define = () => { throw 1 }; define.amd = {}; module = {exports: {}}; axe = cwac = 1"
    ),
    "clobbered names": {"/": build_page(f'{BAD_IMAGE}<p id="cwac"></p><p id="axe"></p><p id="module"></p>')},
    "dialogs and pop-ups": _build_script_routes("alert(1); confirm(1); open('/other'); onbeforeunload = () => 'stay'"),
    "fade beside a spinner": {"/": build_page(f'{BAD_IMAGE}{_SPINNER}<p style="animation: fade 2s">Fading in</p>')},
    "fade in script": _build_script_routes(
        """const start = performance.now();
        (function step() {
          text.style.opacity = Math.min(1, .2 + (performance.now() - start) / 1200);
          spinner.style.transform = `rotate(${performance.now()}deg)`;
          requestAnimationFrame(step);
        })()""",
        f'{BAD_IMAGE}<div id="spinner"></div><p id="text">Fading in</p>',
    ),
    "shell with a long poll": _build_script_routes(
        """fetch('/poll');
        fetch('/data').then(r => r.text()).then(html => document.body.insertAdjacentHTML('afterbegin', html))""",
        "",
        poll=Reply(delay=600),
        data=Reply(
            f'{BAD_IMAGE}<p>Here is the content that the shell was waiting for.</p><a href="/">Home</a>', delay=0.8
        ),
    ),
    "shell drawn by a timer": _build_script_routes(f"setTimeout(() => {_ADD_IMAGE}, 600)", ""),
    "shell with a late module": _build_script_routes(
        "import('/app.js')", "", **{"app.js": Reply(_ADD_IMAGE, delay=0.8)}
    ),
    "image that never loads": {"/": build_page(f'{BAD_IMAGE}<img alt="" src="/never">'), "/never": Reply(delay=600)},
    "redirect in script": _build_script_routes("location.replace('/next')", "", next=build_page(BAD_IMAGE)),
    "slow redirect in script": _build_script_routes(
        "onload = () => location = '/next'", "", next=Reply(build_page(BAD_IMAGE), delay=0.7)
    ),
    "refresh at once": {
        "/": build_page("", head='<meta http-equiv="refresh" content="0; url=/next">'),
        "/next": build_page(BAD_IMAGE),
    },
}

# Each fails at its deadline.
HUNG = {
    "loop before load": _build_script_routes("for (;;);"),
    "loop after load": _build_script_routes("onload = () => setTimeout(() => { for (;;); }, 50)"),
    "response that never ends": {"/": _stream_forever},
    "response that never starts": {"/": Reply(delay=600)},
}

HARD_PAGES = AUDITED | HUNG
