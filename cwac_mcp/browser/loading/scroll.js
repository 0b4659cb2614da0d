// Scrolls through the page and gives it a first input, where it could react, so that lazy content appears.
(() => {
  const MAX_STEPS = 40; // For each scroll container, and for the observed and lazy elements together.
  const MAX_PASSES = 3; // For each scroll container: each pass covers what the one before it added.
  const MAX_DWELL_MS = 3000; // For each round: the total wait for throttled and debounced handlers.
  const OPEN_POPUP =
    "dialog[open], :popover-open, [aria-expanded=true], [role$=dialog], [role=menu], [role=listbox], [role=tooltip]";
  const { sleep, nextFrame, askWork } = cwac.page;

  /** The observed and lazy elements that have not been in view. @type {Set<Element>} */
  const targets = new Set();
  /** @type {WeakSet<Element>} */
  const visited = new WeakSet();
  /** What scrolling did not reach. It is tried again after the page changes. @type {WeakSet<Element>} */
  let unreachable = new WeakSet();
  /** @type {Map<Element, {coveredHeight: number, passCount: number}>} */
  const containers = new Map();
  /** @type {Set<string>} */
  const sentInputTypes = new Set();
  let dwellMs = 0;
  let roundEndsAt = 0;

  const getViewport = () => document.scrollingElement ?? document.documentElement;
  /** @param {Element} element */
  const getBox = (element) => Element.prototype.getBoundingClientRect.call(element);
  /** @param {Element} element */
  const isInView = (element) => getBox(element).top < innerHeight && getBox(element).bottom >= 0;
  /** @param {Element} element */
  const isScrollable = (element) =>
    element.scrollHeight > element.clientHeight + 1 &&
    (element === getViewport() || /auto|scroll/.test(getComputedStyle(element).overflowY));

  /**
   * Return what has not been scrolled to or sent yet.
   * @param {(Document | ShadowRoot)[]} roots
   */
  function findRemainingWork(roots) {
    /** @param {Element} element */
    const addContainer = (element) => {
      if (!containers.has(element)) containers.set(element, { coveredHeight: 0, passCount: 0 });
    };
    /** @param {Event} event */
    const collect = (event) => {
      const element = /** @type {Element} */ (event.composedPath()[0]);
      if (/** @type {CustomEvent} */ (event).detail === "container") addContainer(element);
      else if (!visited.has(element)) targets.add(element);
    };
    addEventListener("cwac:reactive-element", collect, true);
    const reactions = JSON.parse(cwac.page.ask("cwac:reactions?", "cwac:reactions") ?? "{}");
    removeEventListener("cwac:reactive-element", collect, true);
    if (reactions.hasScrollListener) addContainer(getViewport());
    for (const element of roots.flatMap((root) => [...root.querySelectorAll(":is(img, iframe)[loading=lazy i]")])) {
      if (!visited.has(element) && !(element instanceof HTMLImageElement && element.complete)) targets.add(element);
    }
    /** @type {string[]} */
    const inputTypes = reactions.inputTypes ? reactions.inputTypes.split(" ") : [];
    // A synthetic touch would switch a page that also listens for a mouse to its touch behaviour.
    const hasMouse = inputTypes.some((type) => /^(mouse|pointer)/.test(type));
    return {
      needsKeyPress: !!reactions.awaitsFirstInput && inputTypes.includes("keydown") && !sentInputTypes.has("keydown"),
      inputTypes: inputTypes.filter((type) => !sentInputTypes.has(type) && !(hasMouse && type.startsWith("touch"))),
      elements: [...targets].filter(
        (element) => !unreachable.has(element) && Element.prototype.getClientRects.call(element).length > 0,
      ),
      passes: [...containers].filter(
        ([element, { coveredHeight, passCount }]) =>
          passCount < MAX_PASSES && element.scrollHeight > coveredHeight && isScrollable(element),
      ),
    };
  }

  /** @param {string} type */
  function createInputEvent(type) {
    const options = { bubbles: true, composed: true, clientX: innerWidth / 2, clientY: innerHeight / 2 };
    if (type === "keydown") return new KeyboardEvent(type, { ...options, key: "Control", keyCode: 17 });
    if (type === "wheel") return new WheelEvent(type, options);
    if (type.startsWith("touch")) return new TouchEvent(type, options);
    return new PointerEvent(type, { ...options, pointerType: "mouse" });
  }

  /**
   * Wait for the frame callbacks and short timers that the page set since the last `askWork`.
   * @param {boolean} ignoresBudget
   */
  async function waitForHandlers(ignoresBudget) {
    const { newDelayMs } = askWork();
    if (newDelayMs < 0 || (dwellMs >= MAX_DWELL_MS && !ignoresBudget)) return;
    dwellMs += newDelayMs;
    await nextFrame();
    if (newDelayMs) await sleep(newDelayMs);
  }

  /**
   * Resolve after the browser has next computed intersections. Observers are notified in the order of their creation.
   * @param {Element} element
   */
  async function waitForIntersections(element) {
    const { promise, resolve } = Promise.withResolvers();
    const observer = new IntersectionObserver(resolve);
    observer.observe(element);
    await Promise.race([promise, sleep(1000)]);
    observer.disconnect();
  }

  /** @typedef {(container: Element, top: number) => void} ScrollFunction */

  /** @type {(elements: Element[], scroll: ScrollFunction) => Promise<void>} */
  async function visitElements(elements, scroll) {
    const sorted = elements.map((element) => ({ element, top: getBox(element).top })).sort((a, b) => a.top - b.top);
    let remaining = sorted.map(({ element }) => element);
    for (let step = 0; remaining.length > 0; step++) {
      // The last step goes to the last element, where an endless list has its sentinel.
      const isLast = step >= MAX_STEPS - 1 || performance.now() > roundEndsAt;
      const element = remaining[isLast ? remaining.length - 1 : 0];
      const ancestors = [];
      for (let /** @type {Node | null} */ node = element; node; node = getParent(node)) {
        if (node !== element && node instanceof Element && node !== getViewport()) ancestors.push(node);
      }
      const inner = ancestors.filter(isScrollable);
      for (const container of inner) {
        scroll(container, container.scrollTop + getBox(element).top - getBox(container).top - 1);
      }
      if (step > 0 || !isInView(element)) scroll(getViewport(), scrollY + getBox(element).top - 1);
      askWork();
      if (isInView(element)) await waitForIntersections(element);
      const clip = inner.length ? getBox(inner[0]).bottom : innerHeight;
      // An observer's threshold may need the whole of an element in view.
      const seen = new Set(
        remaining.filter((each) => isInView(each) && (each === element || getBox(each).bottom <= clip)),
      );
      await waitForHandlers(false);
      for (const each of isLast ? remaining : seen) {
        visited.add(each);
        targets.delete(each);
      }
      if (!seen.has(element)) unreachable.add(element);
      remaining = remaining.filter((each) => each !== element && targets.has(each));
    }
  }

  const parentGetter = /** @type {() => Node | null} */ (
    Object.getOwnPropertyDescriptor(Node.prototype, "parentNode")?.get
  );
  /** @param {Node} node */
  const getParent = (node) => (node instanceof ShadowRoot ? node.host : parentGetter.call(node));

  /**
   * Scroll `container` from `start` to its end. Each step dispatches `scroll` itself, so that it needs no painted frame.
   * @type {(container: Element, start: number, scroll: ScrollFunction) => Promise<void>}
   */
  async function passThrough(container, start, scroll) {
    const end = container.scrollHeight - container.clientHeight;
    const stride = Math.max(container.clientHeight * 0.9, (end - start) / MAX_STEPS, 1);
    for (let top = start, isLast = false; !isLast;) {
      top = performance.now() > roundEndsAt ? end : Math.min(top + stride, end);
      isLast = top >= end;
      scroll(container, top);
      askWork();
      await waitAfterScrollEvent(container, isLast);
    }
  }

  /** @type {(container: Element, ignoresBudget: boolean) => Promise<void>} */
  function waitAfterScrollEvent(container, ignoresBudget) {
    const isViewport = container === getViewport();
    for (const type of ["scroll", "scrollend"]) {
      (isViewport ? document : container).dispatchEvent(new Event(type, { bubbles: isViewport }));
    }
    return waitForHandlers(ignoresBudget);
  }

  cwac.scroll = {
    /** Try the unreachable elements again, as after a dialog that locked scrolling has closed. */
    reset() {
      unreachable = new WeakSet();
    },
    /**
     * Return whether `explore` has anything to do, and whether a real key press should come first.
     * @param {(Document | ShadowRoot)[]} roots
     * @param {boolean} keepsPopups Do nothing while a popup is open, because scrolling may close it.
     */
    getState(roots, keepsPopups) {
      const { elements, passes, inputTypes, needsKeyPress } = findRemainingWork(roots);
      const isOpen = () =>
        roots.some((root) => [...root.querySelectorAll(OPEN_POPUP)].some((element) => element.checkVisibility()));
      const canExplore = elements.length + passes.length + inputTypes.length > 0 && !(keepsPopups && isOpen());
      return { can_explore: canExplore, needs_key_press: needsKeyPress };
    },
    /** Whether a lazy `element` has been in view, so that it has begun to load. @param {Element} element */
    wasVisited: (element) => visited.has(element),
    /**
     * Send the first input, scroll to everything that could react, and restore every scroll position.
     * @param {number} timeoutMs After this long, skip to the end.
     */
    async explore(timeoutMs) {
      roundEndsAt = performance.now() + timeoutMs;
      const { elements, passes, inputTypes } = findRemainingWork(cwac.page.roots());
      for (const type of inputTypes) {
        sentInputTypes.add(type);
        (document.body ?? document).dispatchEvent(createInputEvent(type));
      }
      /** @type {Map<Element, number>} */
      const originalTops = new Map();
      /** @type {ScrollFunction} */
      const scroll = (container, top) => {
        if (!originalTops.has(container)) originalTops.set(container, container.scrollTop);
        container.scrollTo({ top, behavior: "instant" });
      };
      dwellMs = 0;
      await visitElements(elements, scroll);
      for (const [container, progress] of passes) {
        const start = Math.max(0, progress.coveredHeight - container.clientHeight);
        progress.coveredHeight = container.scrollHeight;
        progress.passCount++;
        await passThrough(container, start, scroll);
      }
      for (const [container, top] of originalTops) {
        scroll(container, top);
        if (containers.has(container)) await waitAfterScrollEvent(container, true);
      }
      if (elements.length && originalTops.size) await waitForIntersections(elements[0]);
    },
  };
})();
