// Measures each line of rendered text against the boxes that clip it, the window's edge and other text.
(() => {
  const { refer, childrenOf, tidy } = cwac.evidence;
  const UNREAD = new Set(["head", "script", "style", "svg", "math", "select", "textarea", "video", "audio", "object", "rt"]);
  const isSlideNamed = cwac.words.matchClassOrId("carousel|(flex|bx)?slide(s|r|show)?|swiper|slick|splide|marquee|(news)?ticker|scroll(er|able)");
  const holdsSlides = (element) => !element.matches("html, body") && isSlideNamed(element);
  const TURN_DEVICE = /\b(rotate|turn) (your|the) (device|phone|screen|tablet)\b|\b(landscape|portrait) (mode|orientation) only/i;
  const ROW_PX = 24;
  const MAX_NEIGHBOURS = 40;
  const range = new Range();
  const origin = { x: 0, y: 0 }; // The document's top left corner.

  // What hides overflow along each axis, for the content of `element`. A box that scrolls hides nothing.
  function clipping(element, style, outer) {
    const [x, y] = [style.overflowX, style.overflowY];
    if (x === "visible" && y === "visible") return outer;
    const box = element.getBoundingClientRect();
    const clip = { element, style, box, outer, tiny: box.width < 4 || box.height < 4 };
    const pick = (overflow, inherited) => (overflow === "visible" ? inherited : /hidden|clip/.test(overflow) ? clip : null);
    return { x: pick(x, outer.x), y: pick(y, outer.y), bounds: { box, x, y, outer: outer.bounds }, gone: clip.tiny, held: outer.held || x !== "visible" };
  }

  // Calls `onText` with each text node that is meant to be seen, and with what lies around it.
  function walk(onText) {
    const root = document.documentElement;
    const rootStyle = getComputedStyle(root);
    const viewStyle = rootStyle.overflow === "visible" && document.body ? getComputedStyle(document.body) : rootStyle;
    const view = { element: document.body ?? root, style: viewStyle, box: new DOMRect(0, 0, innerWidth, Infinity) };
    const open = { x: /hidden|clip/.test(viewStyle.overflowX) ? view : null, y: null };
    open.held = open.x !== null;

    function visit(element, outer) {
      if (UNREAD.has(element.localName) || element.ariaHidden === "true") return;
      const style = getComputedStyle(element);
      const display = style.display;
      if (display === "none" || style.opacity === "0") return;
      const at = { ...outer, element, style };
      const position = style.position;
      if (display !== "inline" && display !== "contents") {
        const lifted = position === "absolute" || position === "fixed";
        if ((lifted && style.clip !== "auto") || style.clipPath !== "none" || style.contentVisibility !== "visible") return;
        if (style.animationIterationCount.includes("infinite")) return;
        const transformed = style.transform !== "none" || style.rotate !== "none";
        if (lifted) at.clip = position === "fixed" ? { held: true } : outer.anchorClip;
        at.pinned ||= position === "fixed" || position === "sticky";
        at.shifted ||= transformed || holdsSlides(element);
        at.block = element;
        if (element !== root && style !== viewStyle && !(element === document.body && rootStyle.overflow === "visible")) {
          at.clip = clipping(element, style, at.clip);
        }
        if (at.clip.gone) return;
        if (transformed) at.anchorClip = at.clip;
        if (!/^rgba.*, 0\)$/.test(style.backgroundColor) || style.backgroundImage !== "none") at.surface = element;
      }
      if (position !== "static") at.anchorClip = at.clip;
      for (const child of childrenOf(element)) {
        if (child.nodeType === Node.ELEMENT_NODE) visit(child, at);
        else if (child.nodeType === Node.TEXT_NODE && /[\p{L}\p{N}]/u.test(child.data) && style.visibility === "visible") {
          range.selectNodeContents(child);
          const lines = [...range.getClientRects()].filter((line) => line.width > 1 && line.height > 3);
          if (lines.length) onText(child, lines, at);
        }
      }
    }
    visit(root, { clip: open, anchorClip: open, surface: root, block: root });
  }

  const past = (low, high, from, to) => Math.min(high - low, Math.max(0, from - low) + Math.max(0, high - to));
  const pastX = (line, box) => past(line.left, line.right, box.left, box.right);
  const pastY = (line, box) => past(line.top, line.bottom, box.top, box.bottom);

  // What the boxes around a line leave of it, if that is enough to read.
  function inSight(line, bounds) {
    let { left, right } = line;
    for (; bounds; bounds = bounds.outer) {
      if (bounds.x !== "visible") [left, right] = [Math.max(left, bounds.box.left), Math.min(right, bounds.box.right)];
      if (bounds.y !== "visible" && pastY(line, bounds.box) > line.height / 4) return null;
    }
    const seen = right > left && right > origin.x && line.bottom > origin.y;
    return seen ? { left, right, top: line.top, bottom: line.bottom, width: right - left, height: line.height } : null;
  }

  function noteClipped(clips, node, lines, at) {
    for (const [axis, beyond, size] of [["x", pastX, "width"], ["y", pastY, "height"]]) {
      const clip = at.clip[axis];
      if (!clip || (axis === "x" && at.shifted)) continue;
      const key = `${axis}${refer(clip.element)}`;
      if (!clips.has(key)) clips.set(key, { clip, axis, shown: 0, sliced: 0, split: 0, hidden: 0, px: 0, text: "" });
      const tally = clips.get(key);
      // Glyphs do not fill their line: a little can go from above or below, and a space from its end.
      const lost = lines.filter((line) => beyond(line, clip.box) > Math.min(line[size] - 0.5, line.height * (axis === "x" ? 0.7 : 0.33)));
      const sliced = lost.filter((line) => beyond(line, clip.box) < line[size] - (axis === "x" ? 2 : line.height / 5));
      tally.shown += lines.length - lost.length;
      if (!lost.length || (axis === "y" && lines.every((line) => pastX(line, clip.box) >= line.width))) continue;
      tally.sliced += sliced.length;
      tally.split += lost.length < lines.length;
      tally.hidden += lost.length;
      tally.px = Math.max(tally.px, axis === "x" ? pastX(lost[0], clip.box) : lost.at(-1).bottom - clip.box.bottom);
      tally.text ||= tidy(node.data).slice(0, 100);
      tally.ellipsis ||= at.style.textOverflow !== "clip" || getComputedStyle(at.block).textOverflow !== "clip";
    }
  }

  function describeClip({ clip: { element, style, box }, ellipsis, px, ...tally }) {
    const control = "a[href], button, [role~=button], summary, label";
    const after = element.nextElementSibling?.textContent.trim().length < 60 ? element.nextElementSibling : null;
    const toggle = tally.axis === "y" && element.querySelector("[aria-expanded]");
    const opens = element.closest(`${control}, [title]`) || after?.matches(control) || after?.querySelector(control);
    return {
      ...tally,
      ref: refer(element),
      px: Math.round(Math.abs(px)),
      box: [Math.round(box.width), Math.round(Math.min(box.height, element.offsetHeight))],
      truncated: tally.axis === "x" ? ellipsis || style.textOverflow !== "clip" : style.webkitLineClamp !== "none",
      opens: Boolean(opens || toggle || holdsSlides(element)),
    };
  }

  // Text is on text when nothing solid comes between: they share a background, or one has run out of its own.
  function collide(a, b) {
    const [across, down] = [
      Math.min(a.line.right, b.line.right) - Math.max(a.line.left, b.line.left),
      Math.min(a.line.bottom, b.line.bottom) - Math.max(a.line.top, b.line.top),
    ];
    const [low, high] = [a.line.height, b.line.height].sort((p, q) => p - q);
    if (a.at.block === b.at.block || across < low * 0.7 || down < low * 0.45 + (high - low) * 0.25) return null;
    const spills = ({ line, at }) => {
      const box = at.surface.getBoundingClientRect();
      return pastY(line, box) > line.height / 2 || pastX(line, box) > line.height;
    };
    if (a.at.surface !== b.at.surface && !spills(a) && !spills(b)) return null;
    const [text, other] = [a, b].map(({ node }) => tidy(node.data).slice(0, 100));
    return text === other ? null : { text, other, px: [Math.round(across), Math.round(down)] };
  }

  function findOverlaps(pieces) {
    const found = new Map();
    const rows = new Map();
    for (const piece of pieces) {
      const last = Math.floor((piece.line.bottom - piece.line.height / 4) / ROW_PX);
      for (let row = Math.floor((piece.line.top + piece.line.height / 4) / ROW_PX); row <= last; row++) {
        if (!rows.has(row)) rows.set(row, []);
        for (const earlier of rows.get(row).slice(-MAX_NEIGHBOURS)) {
          if (earlier.at.block === piece.at.block || found.has(earlier.at.block)) continue;
          const overlap = collide(earlier, piece);
          if (overlap) found.set(earlier.at.block, { ref: refer(earlier.at.block), ...overlap });
        }
        rows.get(row).push(piece);
      }
    }
    return [...found.values()];
  }

  // The outermost element that sticks out of the window around this text, or the text's own block.
  function noteWide(wide, node, lines, at, view) {
    const px = lines.reduce((most, line) => Math.max(most, view.beyond(line)), 0);
    if (at.clip.held || px <= 0) return;
    const lineage = cwac.geometry.lineage(at.element);
    const sticksOut = (up) => view.beyond(up.getBoundingClientRect()) > 1 && getComputedStyle(up).display !== "inline";
    const culprit = lineage.findLast(sticksOut) ?? at.block;
    const table = lineage.find((up) => up.matches("table:not([role~=presentation], [role~=none]), [role~=table], [role~=grid]"));
    const kind = table ? "table" : getComputedStyle(at.block).whiteSpace === "pre" || at.element.closest("pre") ? "code" : "text";
    const key = `${kind}${refer(culprit)}`;
    if (!wide.has(key)) {
      const width = Math.round(culprit.getBoundingClientRect().width);
      const layout = Boolean(table?.querySelector("h1, h2, main, nav"));
      wide.set(key, { ref: refer(culprit), kind, layout, width, px: 0, text: tidy(node.data).slice(0, 100) });
    }
    wide.get(key).px = Math.max(wide.get(key).px, Math.round(px));
  }

  // The turn, in degrees, of each box that could hold the whole page.
  function turns() {
    return [...document.querySelectorAll("html, body, body > *, body > * > *")].slice(0, 200).flatMap((element) => {
      const { transform, rotate } = getComputedStyle(element);
      const { width, height } = element.getBoundingClientRect();
      const whole = element.matches("html, body") ? element.checkVisibility() : width * height > (innerWidth * innerHeight) / 2;
      if (!whole || !/\S/.test(element.textContent)) return [];
      const { a, b } = new DOMMatrix(transform);
      const degrees = (Math.atan2(b, a) * 180) / Math.PI + (Number(/^(?:z )?(-?[\d.]+)deg$/.exec(rotate)?.[1]) || 0);
      return { ref: refer(element), degrees: Math.round(degrees) };
    });
  }

  // The size of each block's text when first measured, to tell text that shrinks as fast as the user zooms.
  let firstSizes = null;

  function measure(narrow = false) {
    cwac.page.finishAnimations();
    Object.assign(origin, { x: -scrollX, y: -scrollY });
    const [clips, wide, sizes, pieces, notices] = [new Map(), new Map(), new Map(), [], []];
    const { scrollWidth, clientWidth } = document.scrollingElement ?? document.documentElement;
    const rtl = getComputedStyle(document.body ?? document.documentElement).direction === "rtl";
    const view = { beyond: (box) => Math.min(scrollWidth - clientWidth, rtl ? origin.x - box.left : box.right - origin.x - clientWidth) };
    walk((node, lines, at) => {
      if (!sizes.has(at.block)) sizes.set(at.block, parseFloat(at.style.fontSize));
      if (node.data.length < 200 && TURN_DEVICE.test(node.data)) {
        notices.push({ ref: refer(at.block), text: tidy(node.data), pinned: Boolean(at.pinned) });
      }
      if (at.clip.x || at.clip.y) noteClipped(clips, node, lines, at);
      if (narrow && scrollWidth > clientWidth) noteWide(wide, node, lines, at, view);
      if (narrow || at.pinned || at.shifted) return;
      for (const line of lines.map((whole) => inSight(whole, at.clip.bounds))) if (line) pieces.push({ node, line, at });
    });
    firstSizes ??= sizes;
    const shrunk = [...sizes].filter(([block, size]) => size < 0.6 * firstSizes.get(block));
    return {
      clipped: [...clips.values()].filter((tally) => tally.hidden).map(describeClip),
      overlaps: findOverlaps(pieces),
      wide: [...wide.values()],
      shrunk: shrunk.map(([block, px]) => ({ ref: refer(block), px, from: firstSizes.get(block) })),
      turns: turns(),
      notices,
      blocks: sizes.size,
    };
  }

  // An important rule in a layer beats the page's own important rules, as a user's style sheet does.
  const SPACING = `@layer cwac-spacing {
    * { line-height: 1.5 !important; letter-spacing: 0.12em !important; word-spacing: 0.16em !important }
    p { margin-bottom: 2em !important }
  }`;
  function space() {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(SPACING);
    const roots = cwac.page.roots();
    for (const root of roots) root.adoptedStyleSheets.push(sheet);
    return () => {
      for (const root of roots) root.adoptedStyleSheets = root.adoptedStyleSheets.filter((one) => one !== sheet);
    };
  }

  let scrollBack = null;

  cwac.zoom = {
    measure,
    space,
    begin() {
      firstSizes = null;
      scrollBack = cwac.geometry.keepScrolls();
    },
    // The spacing comes and goes within one task, so it is never painted and no failure can leave it behind.
    measureSpaced() {
      const undo = space();
      try {
        return measure();
      } finally {
        undo();
      }
    },
    // Resize handlers run with the next frame.
    resized: () =>
      document.scripts.length > 0 &&
      new Promise((done) => (requestAnimationFrame(() => setTimeout(done, 1)), setTimeout(done, 250))),
    end() {
      cwac.page.finishAnimations();
      scrollBack?.();
    },
  };
})();
