// Records how the page could react to scrolling or to a first input: its intersection observers and its listeners.
(() => {
  const { emit, observeMethod, answerQuery } = probeTools;
  const INPUT_TYPE = /^(mouse(move|over)|pointermove|keydown|touch(start|move)|wheel)$/;

  /** @type {Set<Element>} */
  const observedElements = new Set();
  /** @type {Set<Element>} */
  const scrollContainers = new Set();
  /** @type {Set<string>} */
  const inputTypes = new Set();
  /** @type {WeakMap<object, string>} */
  const inputTypeByListener = new WeakMap();
  let hasScrollListener = false;
  let awaitsFirstInput = false;

  observeMethod(IntersectionObserver.prototype, "observe", (_, args) => observedElements.add(args[0]));
  observeMethod(EventTarget.prototype, "addEventListener", (self, args) => {
    const type = args[0];
    const listener = args[1];
    const isScroll = type === "scroll" || type === "scrollend";
    if (!listener || typeof type !== "string" || !(isScroll || INPUT_TYPE.test(type))) return;
    const target = self ?? window;
    const isGlobal = [window, document, document.documentElement, document.body].includes(target);
    if (isScroll) {
      if (isGlobal) hasScrollListener = true;
      else if (target.nodeType === 1) scrollContainers.add(target);
    } else if (isGlobal) {
      inputTypes.add(type);
      // A loader of delayed scripts listens once, or gives one listener several types.
      awaitsFirstInput ||= !!args[2]?.once || (inputTypeByListener.get(listener) ?? type) !== type;
      inputTypeByListener.set(listener, type);
    }
  });

  // Each element is announced once, by an event on it, because an element cannot be written as JSON.
  answerQuery("reactions", () => {
    /** @type {(elements: Set<Element>, role: string) => void} */
    const announce = (elements, role) => {
      for (const element of elements) {
        if (!element.isConnected) continue;
        emit(element, "cwac:reactive-element", role);
        elements.delete(element);
      }
    };
    announce(observedElements, "observed");
    announce(scrollContainers, "container");
    if (window.onmousemove || document.onmousemove) inputTypes.add("mousemove");
    return {
      hasScrollListener: hasScrollListener || !!(window.onscroll || document.onscroll),
      inputTypes: [...inputTypes].join(" "),
      awaitsFirstInput,
    };
  });
})();
