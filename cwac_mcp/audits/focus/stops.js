// The page's Tab stops: which to expect, which look alike, and what is true of the one that has focus.
(() => {
  const { all, style, parentOf, lineage, holds, closest, boxOf, area, grow, clipped, clipOf } = cwac.geometry;
  const { painted, inView, onScreen, shown, coverOf, reveal, viewport } = cwac.geometry;
  const { active, rest, listens } = cwac.hold;
  const { refer, elementOf } = cwac.evidence;

  const FOCUSABLE =
    "a[href], area[href], button, input, select, textarea, summary, iframe, audio[controls], video[controls], [tabindex], [contenteditable]";
  const DIALOG = "dialog, [role~=dialog], [role~=alertdialog], [aria-modal=true]";
  const FRAME = "iframe, frame, object, embed";
  // Each is one element with stops inside it that we cannot see, as a closed shadow root is.
  const COMPOUND = "audio, video, input[type*=date], input[type=time], input[type=month], input[type=week]";
  const TYPED = /^(text|search|email|url|tel|password|number)$/;
  const STEERS_FOCUS = /focus|blur|key/;
  const RING_MARGIN = 12;

  const numberOf = (element) => (element ? refer(element) : null);

  function tabbable(element) {
    if (!element.matches(FOCUSABLE) || element.matches(":disabled")) return false;
    if (element.tabIndex < 0 && (element.hasAttribute("tabindex") || !element.isContentEditable)) return false;
    return element.checkVisibility({ visibilityProperty: true }) && !element.closest("[inert]");
  }

  // Elements are of one kind when the same style rules and handlers are likely to apply to them.
  let kinds = new Map();
  const kindNames = new Map();
  function kindOf(element) {
    if (!element) return -1;
    if (!kinds.has(element)) {
      const steers = listens(element, STEERS_FOCUS) || element.tabIndex > 0 || element.localName === "iframe";
      const classes = (element.getAttribute("class") ?? "").replace(/\d+/g, "");
      const own = ["role", "type", "style", "aria-hidden"].map((name) => element.getAttribute(name));
      // Ids name places in a text, but a control's id is there for styles and scripts.
      const id = element.matches(FOCUSABLE) && element.localName !== "a" ? element.id.replace(/\d+/g, "") : "";
      const name = [kindOf(parentOf(element)), element.localName, classes, id, own, steers && numberOf(element)].join();
      if (!kindNames.has(name)) kindNames.set(name, kindNames.size);
      kinds.set(element, kindNames.get(name));
    }
    return kinds.get(element);
  }

  let order = []; // The stops that we expect, in the order that we expect them.
  let places = new Map();
  let counts = new Map();
  let visits = new Map(); // By kind.
  let received = []; // Each element that was given focus since the last look.
  let marker = null;

  function survey() {
    const rank = (element) => (element.tabIndex > 0 ? element.tabIndex : 1e6);
    const inOrder = (root) =>
      [...root.querySelectorAll("*")].flatMap((each) => (each.shadowRoot ? [each, ...inOrder(each.shadowRoot)] : each));
    const modal = all(":modal").at(-1);
    order = inOrder(document).filter((each) => tabbable(each) && (!modal || holds(modal, each)));
    order.sort((a, b) => rank(a) - rank(b));
    [kinds, counts, visits] = [new Map(), new Map(), new Map()];
    places = new Map(order.map((element, place) => [element, place]));
    for (const kind of order.map(kindOf)) counts.set(kind, (counts.get(kind) ?? 0) + 1);
    cwac.hold.on("focus", noteFocus);
    return order.length;
  }
  const noteFocus = (event) => event.target !== window && received.push(event.composedPath()[0]);

  // Makes the next Tab go to the first stop, as it would from the address bar.
  function toStart() {
    marker = Object.assign(document.createElement("span"), { tabIndex: 1 });
    marker.style.cssText = "position: fixed; top: 0";
    document.documentElement.prepend(marker);
    marker.focus({ preventScroll: true });
    forget();
  }
  function forget() {
    received = [];
    cwac.hold.attempts();
  }

  const isEditor = (element) => element.localName === "textarea" || element.isContentEditable;
  function hasCaret(element) {
    const typed = isEditor(element) || (element.localName === "input" && TYPED.test(element.type));
    return typed && !element.readOnly && style(element).caretColor !== "rgba(0, 0, 0, 0)";
  }

  // The browser's own ring, with some of it outside whatever clips the element.
  function hasDefaultRing(element) {
    const { outlineStyle, outlineWidth, outlineColor } = style(element);
    const usual = /^rgb\((16, 16, 16|0, 95, 204|229, 151, 0|153, 200, 255|238, 238, 238)\)$/.test(outlineColor);
    if (outlineStyle !== "auto" || !parseFloat(outlineWidth) || !usual) return false;
    return area(clipped(parentOf(element), grow(boxOf(element), 1))) > area(inView(element));
  }

  const nameOf = (element) =>
    (element.ariaLabel || element.innerText || element.title || (element.matches("input") && element.value) || "")
      .trim()
      .slice(0, 80);

  function facts(element) {
    if (!onScreen(element) && painted(element)) reveal(element, "nearest");
    const visible = onScreen(element);
    const [left, top, right, bottom] = boxOf(element);
    const oneLine = element.getClientRects().length === 1;
    const scrolls = lineage(element).some(
      (up) => cwac.geometry.pinned(up) || (up !== document.scrollingElement && up.scrollTop),
    );
    return {
      number: numberOf(element),
      place: places.get(element) ?? null,
      kind: kindOf(element),
      alike: Math.max(0, (counts.get(kindOf(element)) ?? 1) - 1),
      box: visible && oneLine && !scrolls ? [left + scrollX, top + scrollY, right + scrollX, bottom + scrollY] : null,
      visible: visible || [...element.children].some(onScreen),
      cover: visible ? numberOf(coverOf(element)) : null,
      scroll: [scrollX, scrollY],
      indicated: visible && (hasDefaultRing(element) || hasCaret(element)),
      frame: element.matches(FRAME),
      compound: element.matches(COMPOUND) || (element.localName.includes("-") && !element.matches(FOCUSABLE)),
      editor: isEditor(element),
      tabindex: element.tabIndex,
      form: numberOf(element.form),
      rtl: style(element).direction === "rtl",
      aria_hidden: !!closest(element, "[aria-hidden=true]"),
    };
  }

  // Where the last key press left focus, once the page has reacted.
  async function look() {
    marker?.remove();
    await rest();
    const element = active();
    const first = received.find((each) => each !== marker);
    const step = {
      stop: element && facts(element),
      dropped: !element && first?.isConnected && tabbable(first) ? numberOf(first) : null,
      attempts: cwac.hold.attempts(),
    };
    received = [];
    if (element) visits.set(kindOf(element), (visits.get(kindOf(element)) ?? 0) + 1);
    return step;
  }

  // Puts focus just before the next stop of a kind not yet seen twice, or on the last. Gives the stop it moved to.
  async function skipAlike() {
    const from = places.get(active());
    if (from === undefined) return null;
    let to = order.findIndex((element, place) => place > from && (visits.get(kindOf(element)) ?? 0) < 2);
    if (to < 0) to = order.length;
    return to - 1 > from && (await focus(numberOf(order[to - 1]), true)) ? numberOf(active()) : null;
  }

  async function focus(number, preventScroll = false) {
    elementOf(number)?.focus({ preventScroll, focusVisible: true });
    await rest();
    forget();
    return active() === elementOf(number);
  }

  // Moves on from the focused element without a key press, for one that might keep or act on the key.
  async function stepOver() {
    const next = order[places.get(active()) + 1];
    return next && (await focus(numberOf(next))) ? look() : null;
  }

  function ringOf(element) {
    const own = style(element);
    const lines = ["outline", "borderTop", "borderRight", "borderBottom", "borderLeft"];
    const drawn = (line) => own[`${line}Style`] !== "none" && parseFloat(own[`${line}Width`]) > 0;
    return [own.boxShadow, ...lines.map((line) => (drawn(line) ? own[line] : ""))].join();
  }

  // What a picture of the focused element needs. Two frames pass, for scripts that draw in the next one.
  async function pose(number, focused) {
    const element = elementOf(number);
    if (!focused) active()?.blur();
    else if (active() !== element) await focus(number);
    if (cwac.hold.hears(element, STEERS_FOCUS)) {
      await Promise.race([new Promise(requestAnimationFrame), cwac.hold.sleep(100)]);
    }
    await rest();
    if (focused && painted(element) && !onScreen(element)) reveal(element);
    const clip = clipOf(onScreen(element) ? grow(inView(element), RING_MARGIN) : viewport());
    const [left, top, right, bottom] = boxOf(element);
    const [x, y] = [clip.x - scrollX, clip.y - scrollY];
    return {
      posed: active() === (focused ? element : null),
      clip,
      view: clipOf(viewport()),
      box: [left - x, top - y, right - x, bottom - y],
      ring: ringOf(element),
    };
  }

  cwac.stops = {
    ...{ FOCUSABLE, DIALOG, numberOf, tabbable, kindOf, nameOf, ringOf, hasCaret },
    ...{ survey, toStart, look, skipAlike, focus, stepOver, pose },
    at: elementOf,
    order: () => order,
    scrollTo: ([left, top]) => scrollTo({ left, top, behavior: "instant" }),
    blur: () => (active()?.blur(), rest()),
    // Null where focus could move on unseen, inside a player or a further frame.
    focusedInFrame: () => (active()?.matches(`${FRAME}, ${COMPOUND}`) ? null : numberOf(active())),
    openDialog: () =>
      numberOf(all(DIALOG).findLast((each) => each.matches(":modal, [aria-modal=true]") && shown(each))),
    // The kinds of stop that the walk did not come to.
    unvisited: () => order.filter((element) => !visits.has(kindOf(element)) && tabbable(element)).length,
  };
})();
