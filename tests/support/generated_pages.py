"""Seeded pages that combine frames, shadow roots, slots, dialogs and findings with several related nodes."""

import html
import itertools
import random

from tests.support.sites import BAD_IMAGE, build_page

PLAIN_LINK = 'href="/" style="text-decoration: none; color: #003"'
# Each `@` becomes a number that is unique in the site, so that no two findings have the same HTML.
FRAGMENTS = (
    BAD_IMAGE.replace("<img", '<img class="n@"'),
    '<input class="n@">',
    "<ul><div>One @</div><div>Two</div><p>Three</p></ul>",
    "<dl><p>One @</p><p>Two</p></dl>",
    "<li>Item @</li>",
    '<div role="list"><p role="note">One @</p><p role="note">Two</p></div>',
    '<div role="tree" aria-label="Tree @"><div role="treeitem">Leaf</div></div><div role="treeitem">Leaf @</div>',
    '<div aria-hidden="true"><a href="/">One @</a><a href="/">Two</a></div>',
    '<div role="button" tabindex="0"><a href="/">One @</a><a href="/">Two</a></div>',
    '<button aria-label="a@"></button><button aria-label="b@"></button><button aria-label="c@"></button>',
    '<label for="f@">One</label><label for="f@">Two</label><input id="f@">',
    '<p id="d@">One</p><p id="d@">Two</p><p id="d@">Three</p><input aria-labelledby="d@">',
    '<a href="/a" accesskey="k">Same text</a> <a href="/b@" accesskey="k">Same text</a>',
    "<h1>Heading @</h1>",
    "<h2>Heading @</h2><h5>Subheading @</h5>",
    "<main>Main @</main>",
    "<nav>Menu @</nav><nav>Menu</nav><header>Banner @</header>",
    '<a href="#gone@">Skip to the sidebar</a>',
    '<table><tr><th>One @<th>Two<th><tr><td headers="gone">Cell<td headers="gone">Cell</table>',
    '<p style="color: #999">Faint @</p>',
    '<div style="background: #0008"><div style="background: #0004"><p>Layered @</p></div></div>',
    '<p style="background: linear-gradient(#000, #fff)">On a gradient @</p>',
    f"<p>Some words around <a {PLAIN_LINK}>link @</a> in a sentence.</p>",
    '<div style="height: 20px; overflow: auto"><p style="height: 60px">Scrolls @</p></div>',
    '<button aria-label="Send">Cancel order @</button><span aria-label="Named @"></span>',
    "<p>Plain text @</p>",
)
WRAPPERS = (
    "<div>{}</div>",
    '<section style="background: #222">{}</section>',
    '<div style="position: relative; z-index: 1; opacity: .8">{}</div>',
    "<aside>{}</aside>",
    "<div hidden>{}</div>",
    "<div inert>{}</div>",
    "<dialog open style='position: static'>{}</dialog>",
    "<dialog>{}</dialog>",
    '<div role="dialog" aria-modal="true">{}</div>',
)
SHADOW_TREES = (
    "{}<slot></slot>",
    '<ul><slot name="a"></slot></ul><div style="background: #333"><slot></slot></div>{}',
    '<slot name="unused">{}</slot><div role="tree"><slot name="a"></slot></div>',
    '<slot style="display: block"></slot>{}',
    "{}",
)
FRAME_KINDS = ("same-origin", "cross-origin", "srcdoc", "sandboxed", "sandboxed with scripts")
MAX_FRAME_DEPTH = 2


class PageGenerator:
    """Adds the documents for `seed` to the routes of `site` and `other_site`, which is on another host."""

    def __init__(self, seed, site, other_site):
        self._seed = seed
        self._random = random.Random(seed)
        self._sites = site, other_site
        self._numbers = itertools.count()
        # Consecutive seeds start at consecutive kinds, so any five of them cover every kind.
        self._frame_kinds = itertools.islice(itertools.cycle(FRAME_KINDS), seed % len(FRAME_KINDS), None)

    def add_page(self, frame_count):
        """Return the URL of a new page that has `frame_count` frames, nested ones included."""
        return self._add_route(self._sites[0], self._build_document(frame_count, MAX_FRAME_DEPTH))

    def _add_route(self, site, document):
        path = f"/{self._seed}/{next(self._numbers)}"
        site.routes[path] = document
        return site.origin + path

    def _build_document(self, frame_count, depth):
        parts = [self._build_content(2) for _ in range(self._random.randint(4, 8))]
        while frame_count:
            nested_count = self._random.randrange(frame_count) if depth > 1 else 0
            frame = self._build_frame(nested_count, depth - 1)
            parts.append(self._random.choice([frame, f"<main>{frame}</main>", self._build_host(frame, "")]))
            frame_count -= 1 + nested_count
        self._random.shuffle(parts)
        if self._random.random() < 0.15:
            parts.append(f"<dialog id=modal>{self._build_content(1)}</dialog><script>modal.showModal()</script>")
        return build_page("".join(parts))

    def _build_frame(self, frame_count, depth):
        kind, document = next(self._frame_kinds), self._build_document(frame_count, depth)
        title = self._random.choice(["", 'title="Map"', 'title="Map"', 'title="Form" tabindex="-1"'])
        attributes = {"sandboxed": "sandbox", "sandboxed with scripts": 'sandbox="allow-scripts"'}.get(kind, "")
        if kind == "srcdoc":
            attributes += f' srcdoc="{html.escape(document)}"'
        else:
            attributes += f' src="{self._add_route(self._sites[kind == "cross-origin"], document)}"'
        return f'<iframe class="n{next(self._numbers)}" width="500" height="300" {title} {attributes}></iframe>'

    def _build_host(self, shadow_content, light_content):
        tag, tree = self._random.choice(["div", "x-host"]), self._random.choice(SHADOW_TREES).format(shadow_content)
        slotted = self._random.choice(["", '<li slot="a">Slotted</li>', '<p slot="a" role="treeitem">Slotted</p>'])
        return f'<{tag}><template shadowrootmode="open">{tree}</template>{light_content}{slotted}</{tag}>'

    def _build_content(self, depth):
        choice = self._random.random() if depth else 1
        if choice < 0.25:
            return self._build_host(self._build_content(depth - 1), self._build_content(depth - 1))
        if choice < 0.5:
            return self._random.choice(WRAPPERS).format(self._build_content(depth - 1) + self._build_content(depth - 1))
        return self._random.choice(FRAGMENTS).replace("@", str(next(self._numbers)))
