// Poses the text that axe could not judge for three pictures: as it is, taken away, and filled in with its colour.
// CSS highlights do this without a change to the document or its layout.
(() => {
  const { all, style, lineage, boxOf, edges, area, meet, clipped, viewport, painted } = cwac.geometry;
  const { numberOf, kindOf } = cwac.stops;
  const { rgba, requiredRatio, unveiled } = cwac.views;
  const MAX_LINES = 12;
  const isLogo = cwac.words.matchClassOrId("(site|main|header|footer|company)?logo(s|type|mark|text)?|brand(ing|name)?");
  const sheet = new CSSStyleSheet();
  let waiting, followers, inks, posed, roots, used;

  const ownText = (element) =>
    [...(element.shadowRoot ?? element).childNodes].filter(
      (node) => node.nodeType === Node.TEXT_NODE && node.data.trim(),
    );
  function rangeOf(node) {
    const range = new Range();
    range.selectNodeContents(node);
    return range;
  }
  const inkOf = (element) => style(element).webkitTextFillColor;

  // Symbols may be icons, and outlined or picture-filled letters have no one colour.
  const measurable = (element) =>
    element instanceof HTMLElement &&
    !element.matches("textarea, option") &&
    ownText(element).some((node) => /[\p{L}\p{N}]/u.test(node.data)) &&
    painted(element) &&
    rgba(inkOf(element))[3] > 0 &&
    !parseFloat(style(element).webkitTextStrokeWidth);

  // A lone letter may be drawn as an icon, which needs less contrast. So may a word in an icon font.
  const mayBeIcon = (element) => /^\P{N}$/u.test(element.textContent.trim());
  // A logo needs none, and nor does a control that is out of use.
  // Outside a control, a lone letter may be decoration.
  const mayBeExempt = (element) =>
    (mayBeIcon(element) && !cwac.geometry.closest(element, "a[href], button, [role~=button], [role~=link]")) ||
    !!cwac.geometry.closest(element, ".disabled, .is-disabled") ||
    cwac.words.hasIconFont(style(element)) ||
    element.matches("i[class*=icon], [class*=material-icons], [class*=material-symbols]") ||
    lineage(element)
      .slice(0, 3)
      .some(isLogo);

  function linesOf(element) {
    if (!area(meet(boxOf(element), viewport()))) return [];
    const frame = clipped(element, viewport());
    const whole = (line, seen) => seen[2] - seen[0] >= 4 && seen[3] - seen[1] >= (line[3] - line[1]) * 0.7;
    const lines = ownText(element).flatMap((node) => [...rangeOf(node).getClientRects()].map(edges));
    const seen = lines.filter((line) => whole(line, meet(line, frame))).map((line) => meet(line, frame));
    return seen.slice(0, MAX_LINES).filter((line) => unveiled(element, line));
  }

  // Text of one kind shares a verdict, if nothing but plain colours can be behind it.
  function groups(elements) {
    const pictures = all("img, video, canvas, svg, iframe").map(boxOf).filter(area);
    const grounds = new Map();
    function groundOf(element) {
      if (!grounds.has(element)) {
        const { backgroundImage, backgroundColor, opacity, position } = style(element);
        const plain = backgroundImage === "none" && position !== "absolute";
        grounds.set(element, plain ? `${backgroundColor}${opacity}` : `own${numberOf(element)}`);
      }
      return grounds.get(element);
    }
    return Map.groupBy(elements, (element) => {
      const box = boxOf(element);
      if (pictures.some((picture) => area(meet(picture, box)))) return element;
      const { fontSize, fontWeight } = style(element);
      const layers = new Set(lineage(element).map(groundOf));
      return [element.localName, kindOf(element.parentElement), inkOf(element), fontSize, fontWeight, mayBeIcon(element), mayBeExempt(element), ...layers].join();
    }).values();
  }

  function begin() {
    used = cwac.axe.undecidedContrast;
    const elements = used.filter((each) => each.isConnected && measurable(each));
    followers = new Map([...groups(elements)].map(([first, ...others]) => [first, others]));
    waiting = new Set(followers.keys());
    inks = [...new Set(elements.map(inkOf))];
    roots = [...new Set(elements.map((each) => each.shadowRoot ?? each.getRootNode()))];
    const filled = inks.map(
      (ink, index) => `::highlight(cwac-${index}) { color: transparent; background-color: ${ink} }`,
    );
    sheet.replaceSync(`::highlight(cwac-bare) { color: transparent } ${filled.join(" ")}`);
    for (const root of roots) root.adoptedStyleSheets.push(sheet);
    cwac.views.reset();
  }

  // `alone` are elements whose verdict cannot be shared after all, so that the rest of their kind need pictures too.
  async function next(alone) {
    paint(null);
    for (const other of alone.flatMap((number) => followers.get(cwac.stops.at(number)) ?? [])) waiting.add(other);
    const view = await cwac.views.next(waiting, linesOf);
    posed = view?.found.map(([element]) => element);
    const texts = view?.found.map(([element, lines]) => ({
      number: numberOf(element),
      followers: (followers.get(element) ?? []).map(numberOf),
      lines,
      fontSize: parseFloat(style(element).fontSize),
      required: requiredRatio(style(element)),
      mayBeIcon: mayBeIcon(element),
      mayBeExempt: mayBeExempt(element),
    }));
    return view && { clip: view.clip, texts };
  }

  function paint(how) {
    for (const name of [...CSS.highlights.keys()]) if (name.startsWith("cwac-")) CSS.highlights.delete(name);
    const nameOf = (element) => `cwac-${how === "bare" ? how : inks.indexOf(inkOf(element))}`;
    for (const [name, elements] of how ? Map.groupBy(posed, nameOf) : []) {
      CSS.highlights.set(name, new Highlight(...elements.flatMap(ownText).map(rangeOf)));
    }
  }

  // Gives the number of elements that had no turn.
  function end() {
    paint(null);
    for (const root of roots) root.adoptedStyleSheets = root.adoptedStyleSheets.filter((each) => each !== sheet);
    return [...waiting].reduce((sum, element) => sum + 1 + (followers.get(element)?.length ?? 0), 0);
  }

  // A result of axe is used once: the next audit may have another selector, or a changed page.
  const axeHasRun = () => ![undefined, used].includes(cwac.axe?.undecidedContrast);

  cwac.contrastText = { begin, next, paint, end, axeHasRun };
})();
