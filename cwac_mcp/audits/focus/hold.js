// Holds a page in place while we press keys on it, and puts back what we moved. hold_page.js is its other half.
(() => {
  const { all, lineage, style, keepScrolls } = cwac.geometry;
  const { ask, askProbe } = cwac.page;
  const LONGEST_WAIT_MS = 1500;
  const ABANDONED_MS = 120000;
  const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
  let listeners = new Map();
  let attempts = [];
  let held = null;
  let abandoned; // A timer that frees the user's tab, should our process end while it is held.

  function active() {
    let element = document.activeElement;
    while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
    return element === document.body || element === document.documentElement ? null : element;
  }

  // Waits for the timers, up to this length, that our input has started. Then ends any transition.
  async function rest(timerMs) {
    clearTimeout(abandoned);
    abandoned = setTimeout(end, ABANDONED_MS);
    const start = performance.now();
    while (ask("cwac:pending?", "cwac:pending", timerMs) && performance.now() - start < LONGEST_WAIT_MS) await sleep(8);
    cwac.page.finishAnimations(held?.roots);
  }

  function refuse(event, attempt) {
    event.preventDefault();
    attempts.push(attempt);
  }

  function begin() {
    const stop = new AbortController();
    const on = (target, type, listener) =>
      target?.addEventListener(type, listener, { capture: true, signal: stop.signal });
    const roots = cwac.page.roots();
    const selection = getSelection();
    const moving = roots.flatMap((root) => root.getAnimations()).filter((each) => each.playState === "running");
    held = {
      stop,
      roots,
      moving: moving.filter((each) => each.effect?.getComputedTiming().endTime === Infinity),
      focused: active(),
      range: selection.rangeCount && !selection.isCollapsed ? selection.getRangeAt(0).cloneRange() : null,
      scrollBack: keepScrolls(),
      carets: all("input, textarea").map((field) => [field, field.selectionStart, field.selectionEnd]),
      sheet: new CSSStyleSheet(),
    };
    for (const animation of held.moving) animation.pause();
    if (style(document.documentElement).scrollBehavior === "smooth") {
      held.sheet.replaceSync(":root { scroll-behavior: auto !important }");
      document.adoptedStyleSheets.push(held.sheet);
    }
    [listeners, attempts] = [new Map(), []];
    on(window, "cwac:listens", (event) => listeners.set(event.composedPath()[0], event.detail));
    on(window, "cwac:attempt", (event) => attempts.push(event.detail));
    on(window, "beforeinput", (event) => event.preventDefault());
    for (const root of [window, ...roots.slice(1)]) {
      on(root, "submit", (event) => (event.stopImmediatePropagation(), refuse(event, "submit a form")));
    }
    on(window, "click", (event) => {
      const link = event.composedPath().find((node) => node.matches?.("a[href]"));
      const target = link?.getAttribute("target") ?? document.querySelector("base[target]")?.target;
      if (link && (link.hasAttribute("download") || (target && target !== "_self"))) refuse(event, "open a window");
    });
    on(window.navigation, "navigate", (event) =>
      refuse(event, event.destination.sameDocument ? "move within the page" : "load another page"),
    );
    // Only a tab that we opened has the probe.
    return { ownTab: askProbe(null) !== null };
  }

  async function putBack({ moving, focused, range, carets, scrollBack, sheet }) {
    for (const [field, start, end] of carets) if (field.selectionStart !== null) field.setSelectionRange(start, end);
    if (focused) focused.focus({ preventScroll: true });
    else active()?.blur();
    if (range)
      getSelection().setBaseAndExtent(range.startContainer, range.startOffset, range.endContainer, range.endOffset);
    await rest();
    scrollBack();
    for (const animation of moving) if (animation.playState === "paused") animation.play();
    if (sheet.cssRules.length)
      document.adoptedStyleSheets = document.adoptedStyleSheets.filter((each) => each !== sheet);
  }

  async function end() {
    if (!held) return;
    try {
      await putBack(held);
    } finally {
      dispatchEvent(new Event("cwac:release"));
      held.stop.abort();
      held = null;
      clearTimeout(abandoned);
    }
  }

  // Starts a record of changes to the document. `stop` ends it, and `undo` also takes each change back.
  function record() {
    const changes = [];
    const observer = new MutationObserver((records) => changes.push(...records));
    observer.observe(document, { subtree: true, attributes: true, attributeOldValue: true, childList: true });
    function stop() {
      changes.push(...observer.takeRecords());
      observer.disconnect();
    }
    function undo() {
      stop();
      for (const {
        type,
        target,
        attributeName,
        oldValue,
        addedNodes,
        removedNodes,
        nextSibling,
      } of changes.reverse()) {
        if (type === "childList") {
          for (const node of addedNodes) node.remove();
          const before = nextSibling?.parentNode === target ? nextSibling : null;
          for (const node of removedNodes) target.insertBefore(node, before);
        } else if (attributeName === "open" && target.matches("dialog")) target.close();
        else if (oldValue === null) target.removeAttribute(attributeName);
        else if (attributeName === "style")
          target.style.cssText = oldValue; // A page's policy may forbid the attribute.
        else target.setAttribute(attributeName, oldValue);
      }
    }
    return { stop, undo };
  }

  // Requests reach the filter in order, so once it has refused this one it has seen all that the page made.
  const flush = () =>
    fetch(location.href, { method: "HEAD" })
      .catch(() => {})
      .then(() => {});

  const listens = (target, types) => types.test(listeners.get(target) ?? "");

  cwac.hold = {
    ...{ begin, end, flush, rest, active, listens, sleep, record },
    listening: (types) => [...listeners.keys()].filter((target) => target instanceof Element && listens(target, types)),
    hears: (element, types) => [...lineage(element), document, window].some((target) => listens(target, types)),
    // What the page has tried, and been refused, since the last call.
    attempts: () => attempts.splice(0),
    on: (type, listener) => addEventListener(type, listener, { capture: true, signal: held.stop.signal }),
  };
})();
