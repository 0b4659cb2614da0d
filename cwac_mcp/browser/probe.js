// Runs among the page's own globals, before its scripts. It notes what the isolated world cannot see: whether its
// scripts have looked at the size of the window, and closed shadow roots.
// It adds no global, and answers through DOM events.
(() => {
  const { apply, defineProperty, getOwnPropertyDescriptor } = Reflect;
  const { CustomEvent, Proxy } = window;
  const { stringify } = JSON;
  const dispatch = window.dispatchEvent.bind(window);
  const listen = window.addEventListener.bind(window);
  const { dispatchEvent } = EventTarget.prototype;

  const queries = { __proto__: null };
  const closedRoots = { __proto__: null };
  let nextRoot = 0;
  let measured = false;

  // With no prototype, so that what a page adds to Object.prototype does not become a trap.
  const watched = (original, handler) => new Proxy(original, { __proto__: null, apply: handler });
  const wrap = (owner, name, handler) => {
    if (typeof owner?.[name] === "function") owner[name] = watched(owner[name], handler);
  };

  const noteMeasuring = (original, self, args) => {
    // What a scroll listener measures does not decide the layout that a load gives.
    measured ||= window.event?.type !== "scroll";
    return apply(original, self, args);
  };
  const watchGetters = (owner, names) => {
    for (const name of names) {
      const descriptor = getOwnPropertyDescriptor(owner, name);
      if (!descriptor?.get) continue;
      defineProperty(owner, name, { ...descriptor, get: watched(descriptor.get, noteMeasuring) });
    }
  };
  watchGetters(window, ["innerWidth", "innerHeight", "outerWidth", "outerHeight"]);
  watchGetters(Screen.prototype, ["width", "height", "availWidth", "availHeight", "orientation"]);
  watchGetters(VisualViewport.prototype, ["width", "height"]);
  watchGetters(Element.prototype, ["clientWidth", "clientHeight", "scrollWidth", "scrollHeight"]);
  watchGetters(HTMLElement.prototype, ["offsetWidth", "offsetHeight", "offsetTop", "offsetLeft", "offsetParent"]);
  for (const name of ["getBoundingClientRect", "getClientRects", "checkVisibility"]) {
    wrap(Element.prototype, name, noteMeasuring);
  }
  watchGetters(HTMLElement.prototype, ["innerText"]);
  watchGetters(HTMLImageElement.prototype, ["width", "height", "currentSrc"]);
  for (const name of ["getBoundingClientRect", "getClientRects"]) wrap(Range.prototype, name, noteMeasuring);
  for (const name of ["elementFromPoint", "elementsFromPoint"]) wrap(Document.prototype, name, noteMeasuring);
  wrap(Element.prototype, "computedStyleMap", noteMeasuring);
  wrap(window, "getComputedStyle", noteMeasuring);
  wrap(IntersectionObserver.prototype, "observe", noteMeasuring);
  wrap(ResizeObserver.prototype, "observe", noteMeasuring);
  wrap(window, "matchMedia", (original, self, args) => {
    const list = apply(original, self, args);
    queries[list.media] ??= { list, matched: list.matches };
    return list;
  });

  wrap(Element.prototype, "attachShadow", (original, self, args) => {
    const root = apply(original, self, args);
    if (root.mode === "closed") closedRoots[nextRoot++] = root;
    return root;
  });
  function showClosedHosts() {
    for (const id in closedRoots) {
      const root = closedRoots[id];
      if (root.firstElementChild) apply(dispatchEvent, root.host, [new CustomEvent("cwac:closed", { composed: true })]);
    }
  }

  function answer() {
    let sizeMattered = measured;
    for (const media in queries) sizeMattered ||= queries[media].list.matches !== queries[media].matched;
    const state = { __proto__: null, sizeMattered };
    dispatch(new CustomEvent("cwac:answer", { detail: stringify(state) }));
  }
  function attend() {
    listen("cwac:ask", answer);
    listen("cwac:ask-closed", showClosedHosts);
  }
  attend();
  // Writing a document anew drops the window's listeners.
  for (const name of ["open", "write", "writeln"]) {
    wrap(Document.prototype, name, (original, self, args) => {
      const result = apply(original, self, args);
      attend();
      return result;
    });
  }
})();
