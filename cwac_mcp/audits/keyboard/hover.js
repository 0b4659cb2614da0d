// Finds elements that show more under the pointer, and follows what one of them shows.
(() => {
  const { all, style, parentOf, lineage, holds, boxOf, area, meet, grow, middle, edges } = cwac.geometry;
  const { inView, onScreen, shown, painted, stackAt, reveal } = cwac.geometry;
  const { active, rest, listening, listens, hears } = cwac.hold;
  const { at, numberOf, order, kindOf, tabbable, focus } = cwac.stops;
  const { stopsIn } = cwac.controls;

  const REVEALING = ["display", "visibility", "opacity", "left", "top", "height", "max-height", "transform", "clip"];
  const HOVER = /(mouse|pointer)(enter|over)/;
  const DELAY_MS = 800; // Menus and tooltips wait a little before they open and close.
  const MAX_MATCHES = 300;
  const hasWords = (element) => /\p{L}{2}/u.test(element.textContent);
  let targets = new Map(); // For each trigger, what the style sheets might show.
  let trigger, hidden, popup, observer, touched;

  function* styleRules(rules) {
    for (const rule of rules) {
      if (rule.selectorText) yield rule;
      else if (rule.styleSheet) yield* sheetRules(rule.styleSheet);
      else if (rule.cssRules && (!rule.media || matchMedia(rule.media.mediaText).matches))
        yield* styleRules(rule.cssRules);
    }
  }
  function* sheetRules(sheet) {
    try {
      yield* styleRules(sheet.cssRules);
    } catch {
      // A sheet from another origin cannot be read. The usual markup of a menu is looked for as well.
    }
  }

  function add(owner, target) {
    if (owner && owner !== target && hasWords(target) && !shown(target)) {
      targets.set(owner, [...(targets.get(owner) ?? []), target]);
    }
  }

  function addFromSelector(root, selector) {
    const [, head, tail] = /^([^(]*?(?:\([^)]*\)[^(]*?)*):hover([^\s>+~]*[\s>+~].*)$/.exec(selector.trim()) ?? [];
    if (!head || tail.includes("::")) return;
    try {
      for (const target of [...root.querySelectorAll(head + tail.replaceAll(":hover", ""))].slice(0, MAX_MATCHES)) {
        const before = lineage(target).flatMap((up) => [up.previousElementSibling, parentOf(up)]);
        const sibling = /^[^\s>+~]*\s*[+~]/.test(tail);
        add(
          (sibling ? before : lineage(target).slice(1)).find((each) => each?.matches(head)),
          target,
        );
      }
    } catch {
      // Taking :hover out of it left no valid selector.
    }
  }

  function triggers() {
    targets = new Map();
    for (const root of cwac.page.roots()) {
      for (const rule of [...root.styleSheets, ...root.adoptedStyleSheets].flatMap((sheet) => [...sheetRules(sheet)])) {
        if (!rule.selectorText.includes(":hover") || !REVEALING.some((name) => rule.style.getPropertyValue(name)))
          continue;
        for (const selector of rule.selectorText.split(/,(?![^(]*\))/)) addFromSelector(root, selector);
      }
    }
    for (const list of all("li > ul, li > div")) if (style(list).position === "absolute") add(list.parentElement, list);
    const small = (each) => area(boxOf(each)) < (innerWidth * innerHeight) / 4;
    const found = [...new Set([...targets.keys(), ...listening(HOVER)])].filter((each) => small(each) && shown(each));
    return [...Map.groupBy(found, kindOf).values()].map(([first]) => numberOf(first));
  }

  // Brings a trigger into view, and gives a point on it for the pointer.
  async function aim(number) {
    trigger = at(number);
    active()?.blur();
    reveal(trigger);
    await rest();
    const point = middle(meet(edges(trigger.getClientRects()[0] ?? {}), inView(trigger)));
    if (!onScreen(trigger) || !point.every(Number.isFinite) || !holds(trigger, stackAt(...point)[0])) return null;
    const scripted = lineage(trigger).some((up) => listens(up, HOVER));
    hidden = new Set(scripted ? all("body *").filter((each) => !painted(each)) : []);
    for (const target of targets.get(trigger) ?? []) if (!onScreen(target)) hidden.add(target);
    touched = [...(targets.get(trigger) ?? []), ...(scripted ? trigger.children : [])];
    observer?.disconnect();
    observer = new MutationObserver((changes) => {
      for (const { target, addedNodes } of changes) {
        const added = [...addedNodes].filter((node) => node instanceof Element);
        for (const node of added) hidden.add(node);
        touched.push(target, ...added, ...(target.children ?? []));
      }
    });
    observer.observe(document, { subtree: true, childList: true, attributes: true });
    return point;
  }

  // Whether the popup lies over words or pictures of the page.
  function coversContent() {
    const box = grow(inView(popup), -3);
    const under = new Set();
    for (let x = box[0]; x <= box[2]; x += Math.max(8, (box[2] - box[0]) / 6)) {
      for (let y = box[1]; y <= box[3]; y += Math.max(8, (box[3] - box[1]) / 6)) {
        for (const each of stackAt(x, y)) if (!holds(popup, each) && !holds(trigger, each)) under.add(each);
      }
    }
    const range = new Range();
    const overlaps = (node) => {
      if (node.nodeType !== Node.TEXT_NODE || !node.data.trim()) return false;
      range.selectNodeContents(node);
      return [...range.getClientRects()].some((rect) => area(meet(grow(edges(rect), -2), box)) > 40);
    };
    return [...under].some(
      (each) => painted(each) && (each.matches("img[alt]:not([alt=''])") || [...each.childNodes].some(overlaps)),
    );
  }

  const floats = () => lineage(popup).some((up) => !holds(up, trigger) && /absolute|fixed/.test(style(up).position));

  async function appeared() {
    await rest(DELAY_MS);
    observer.disconnect();
    popup = touched.find(
      (each) => hidden.has(each) && hasWords(each) && onScreen(each) && /\p{L}{2}/u.test(each.innerText ?? ""),
    );
    if (!popup) return null;
    // The nearest point of the popup. One that lies on its trigger has the pointer already.
    const [own, box] = [inView(trigger), grow(inView(popup), -4)];
    const apart = floats() && area(meet(own, box)) < area(box) / 2;
    const from = middle(own);
    const to = from.map((value, axis) => Math.min(Math.max(value, box[axis]), box[axis + 2]));
    return {
      text: popup.innerText.trim().replace(/\s+/g, " ").slice(0, 100),
      covers: apart && coversContent(),
      point: apart ? to : null,
    };
  }

  // A script may build its tooltip anew each time.
  const showing = () =>
    popup.isConnected
      ? onScreen(popup)
      : all(popup.localName).some(
          (each) => each.textContent === popup.textContent && !holds(each, trigger) && onScreen(each),
        );

  async function stillShown() {
    await rest(DELAY_MS);
    return showing();
  }

  async function byKeyboard() {
    const above = lineage(trigger).find((up) => tabbable(up) && !up.matches("main, body"));
    const stops = [above, ...stopsIn(trigger), ...stopsIn(popup)].filter(Boolean).slice(0, 4);
    let onFocus = false;
    for (const stop of stops) onFocus ||= (await focus(numberOf(stop), true), await stillShown());
    active()?.blur();
    const outside = [...stops, trigger.nextElementSibling].filter(
      (each) => each && tabbable(each) && !holds(popup, each),
    );
    const leadsOn = (each) => each.matches("a[href]") && !/^(#?$|javascript:)/.test(each.getAttribute("href"));
    const toggles = (each) =>
      each.matches("[aria-expanded], [aria-haspopup], summary, input") ||
      listens(each, /key/) ||
      (!leadsOn(each) && popup.querySelector("a, button") && hears(each, /click|key/));
    const links = [popup, ...popup.querySelectorAll("a[href]")].filter((each) => each.href);
    const reachable = new Set(
      order()
        .filter((each) => !holds(popup, each))
        .map((each) => each.href),
    );
    const words = popup.textContent.trim().replace(/\s+/g, " ");
    return {
      shown_on_focus: onFocus,
      has_toggle: outside.some(toggles),
      elsewhere: links.length
        ? links.every(
            (link) =>
              reachable.has(link.href) || (link.href.startsWith?.(`${location.href.split("#")[0]}#`) && link.hash),
          )
        : document.body.innerText.replace(/\s+/g, " ").includes(words) && !painted(popup),
      trigger_is_link: outside.some(leadsOn),
    };
  }

  cwac.hover = { triggers, aim, appeared, stillShown, byKeyboard };
})();
