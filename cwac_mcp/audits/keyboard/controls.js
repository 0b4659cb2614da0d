// Finds what a pointer can use, and watches whether the page reacts to a key.
(() => {
  const { all, style, parentOf, lineage, closest, holds, boxOf, area, grow, meet, shown } = cwac.geometry;
  const { listens, listening, hears, active, rest, attempts } = cwac.hold;
  const { FOCUSABLE, DIALOG, numberOf, tabbable, kindOf, nameOf, order, focus } = cwac.stops;

  const roles = (names) =>
    names
      .split(" ")
      .map((name) => `[role~=${name}]`)
      .join();
  const CLICK = /\b(click|mousedown|mouseup|pointerdown|pointerup)\b/;
  const KEY = /key(down|up|press)/;
  const NATIVE = "a[href], area[href], button, input, select, textarea, summary, iframe, audio, video, option";
  const WIDGET = roles("button link checkbox switch radio tab menuitem slider");
  const COMPOSITE = roles("tablist menu menubar listbox radiogroup tree treegrid grid toolbar combobox application");
  const OUT_OF_USE = "[aria-hidden=true], [aria-disabled=true], [inert], [disabled], .disabled";
  const NEAR = 24;

  const stopsIn = (element) => [...element.querySelectorAll(FOCUSABLE)].filter(tabbable);
  const holdsStop = (element) =>
    stopsIn(element).length > 0 || (element.shadowRoot && stopsIn(element.shadowRoot).length > 0);
  const looksClickable = (element) => style(element).cursor === "pointer" || element.matches(`${WIDGET}, a`);

  function oneOfEachKind(elements) {
    return [...Map.groupBy(elements, kindOf).values()].map((kind) => [kind[0], kind.length - 1]);
  }

  function signOf(element) {
    if (element.matches("label")) {
      const field = element.control;
      if (!field) return listens(element, CLICK) && looksClickable(element) && "listener";
      const hidden = field.matches("[type=checkbox], [type=radio], [type=file]") && !field.disabled;
      const served = () => [...field.labels].some((label) => tabbable(label) || holdsStop(label));
      // A label that only drives a style sheet may do nothing at this size.
      const inUse = looksClickable(element) || field.form || field.name || element.contains(field);
      return hidden && inUse && !field.checkVisibility({ visibilityProperty: true }) && !served() && "label";
    }
    if (element.matches(NATIVE)) return element.matches("a, button") && element.tabIndex < 0 && "tabindex";
    if (listens(element, CLICK) && looksClickable(element)) return "listener";
    return element.matches(WIDGET) && hears(element, CLICK) && "role";
  }

  function outOfReach(element, names, addresses) {
    if (!shown(element) || closest(element, OUT_OF_USE) || style(element).pointerEvents === "none") return false;
    if (area(boxOf(element)) > (innerWidth * innerHeight) / 2) return false; // A backdrop, or a stage for gestures.
    const above = lineage(element);
    const operates = (up) => up === element || up.matches(`${NATIVE}, ${WIDGET}`) || listens(up, KEY);
    if (above.some((up) => tabbable(up) && operates(up)) || holdsStop(element)) return false;
    if (above.slice(1).some((up) => up.matches("label") && up.control && tabbable(up.control))) return false;
    // Arrow keys move within a composite widget, from its one Tab stop.
    const group = closest(element, COMPOSITE);
    if (group && (tabbable(group) || holdsStop(group) || all("[aria-activedescendant], [role~=combobox]").length))
      return false;
    if (element.hasAttribute("tabindex") && element.matches(WIDGET) && holdsStop(parentOf(element))) return false;
    return !addresses.has(element.href) && !names.has(nameOf(element).toLowerCase());
  }

  // An icon next to a field, a picture next to its link, or a dialog's second close button.
  function besideStop(element) {
    if (closest(element, DIALOG)) return true;
    const close = grow(boxOf(element), NEAR);
    const family = lineage(element)
      .slice(1, 4)
      .filter((up) => up !== document.body && stopsIn(up).length <= 2);
    return family.flatMap(stopsIn).some((stop) => area(meet(boxOf(stop), close)) > 0);
  }

  function survey() {
    const clickable = listening(CLICK).filter((each) => !each.matches("html, body"));
    const modal = cwac.stops.at(cwac.stops.openDialog());
    const signed = [...new Set([...clickable, ...all(`label, ${WIDGET}, a[tabindex], button[tabindex]`)])].filter(
      (each) => (!modal || holds(modal, each)) && !tabbable(each) && signOf(each),
    );
    const stops = signed.length ? order() : [];
    const names = new Set(
      stops.map((each) => (each.ariaLabel ?? each.textContent).trim().toLowerCase()).filter(Boolean),
    );
    const addresses = new Set(stops.map((each) => each.href).filter((href) => href && !/#$|^javascript:/.test(href)));
    const lost = new Set(signed.filter((each) => outOfReach(each, names, addresses)));
    const outermost = [...lost].filter(
      (each) =>
        !lineage(each)
          .slice(1)
          .some((up) => lost.has(up)),
    );

    const ownKeys = (element) => lineage(element).some((up) => !up.matches("html, body") && listens(up, KEY));
    const clickOnly = order().filter(
      (each) =>
        !each.matches(NATIVE) &&
        ((listens(each, CLICK) && looksClickable(each)) ||
          (each.matches(roles("button link checkbox switch")) && hears(each, CLICK))) &&
        !(each.isContentEditable || ownKeys(each) || listens(each, /focus/) || holdsStop(each)) &&
        !closest(each, OUT_OF_USE) &&
        shown(each),
    );
    return {
      unreachable: oneOfEachKind(outermost).map(([each, alike]) => ({
        number: numberOf(each),
        alike,
        sign: signOf(each),
        beside_stop: besideStop(each),
      })),
      clickOnly: oneOfEachKind(clickOnly).map(([each, alike]) => ({
        number: numberOf(each),
        alike,
        hearsKeys: hears(each, KEY),
      })),
    };
  }

  // Links at the start of the page that promise to skip ahead within it, and whose target a browser cannot go to.
  function deadSkipLinks() {
    const here = location.href.split("#")[0];
    return order()
      .slice(0, 5)
      .flatMap((link) => {
        if (!link.matches("a[href]") || !link.href.startsWith?.(`${here}#`) || /^#(!|\/|top$)/i.test(link.hash))
          return [];
        const promises = /\b(skip|jump) (to|nav|over|past|menu|link)(s|igation)?\b|\bmain content\b/i.test(
          link.textContent + link.ariaLabel,
        );
        if (!promises && (shown(link) || !link.hash || !link.textContent.trim())) return [];
        const written = link.hash.slice(1);
        const decoded = new URLSearchParams(`id=${written.replace(/[+&]/g, encodeURIComponent)}`).get("id");
        const target = [written, decoded]
          .map((id) => document.getElementById(id) ?? document.querySelector(`a[name="${CSS.escape(id)}"]`))
          .find(Boolean);
        // The Tab order goes on from a target that is itself hidden, so long as what holds it is displayed.
        if (target && (target.checkVisibility() || !target.textContent.trim() || style(target).display === "contents"))
          return [];
        return {
          number: numberOf(link),
          href: link.getAttribute("href"),
          exists: !!target,
          scripted: hears(link, /click|key/),
        };
      });
  }

  // Starts to watch for any reaction to the next key, with focus on an element or on nothing. A click that a script
  // makes from the key counts as a reaction and goes no further.
  let watched = null;
  async function watch(number) {
    if (number === null) active()?.blur();
    else if (!(await focus(number))) return false;
    await rest();
    attempts();
    const stop = new AbortController();
    const state = { stop, focused: active(), reacted: false, answeredKeys: 0, presses: [], scroll: scrollY };
    const options = { capture: true, signal: stop.signal };
    // A key is unanswered if it comes all the way back up uncancelled. Space must not then scroll the page.
    addEventListener("keydown", () => state.answeredKeys++, options);
    const lastWord = (event) => {
      if (!event.defaultPrevented) state.answeredKeys--;
      if (event.key === " ") event.preventDefault();
    };
    addEventListener("keydown", lastWord, { signal: stop.signal });
    const swallow = (event) => {
      if (event.isTrusted) return;
      state.reacted = true;
      event.preventDefault();
      event.stopImmediatePropagation();
    };
    addEventListener("click", swallow, options);
    addEventListener("keypress", (event) => state.presses.push(event), options);
    // Pages note the kind of input on their root, to choose a style of focus ring. That is no answer from a control.
    const counts = ({ type, target, attributeName, oldValue }) =>
      type !== "attributes" ||
      (target.getAttribute(attributeName) !== oldValue && (number === null || !target.matches("html, body")));
    state.observer = new MutationObserver((changes) => (state.reacted ||= changes.some(counts)));
    for (const root of cwac.page.roots()) {
      state.observer.observe(root, { subtree: true, childList: true, attributeOldValue: true, characterData: true });
    }
    watched = state;
    return true;
  }

  async function reacted() {
    await rest();
    const { stop, observer, focused, answeredKeys, scroll } = watched;
    stop.abort();
    observer.disconnect();
    const tried = attempts().some((attempt) => attempt !== "move within the page" || !focused?.matches("a"));
    // A control that cancels a key has taken it. A page that only cancels one has done nothing.
    const answered = !!focused && (answeredKeys > 0 || watched.presses.some((press) => press.defaultPrevented));
    return watched.reacted || tried || scrollY !== scroll || active() !== focused || answered;
  }

  cwac.controls = { survey, deadSkipLinks, watch, reacted, stopsIn, CLICK, KEY };
})();
