// Waits for the work that can be seen from inside a document. A document with none is not waited for at all.
(() => {
  const POLL_MS = 20;
  const QUIET_MS = 120; // After a script's last activity, for work that no probe sees, such as compiling a module.
  const QUIET_POLLS = 3; // On a busy machine, time passes although the page's tasks have not run.
  const POLLS_PER_ROOT_SEARCH = 25; // A shadow root's changes are not reported to the document.
  const MAX_MOTION_MS = 1500; // An element that keeps changing for longer is a clock, a carousel or an animation.
  const MAX_ASSET_MS = 4000; // For images, fonts and frames, and for a document that keeps growing.
  const MAX_SOCKET_SILENCE_MS = 1500;
  const MAX_WORKER_SILENCE_MS = 2500;
  const MAX_FRAME_REQUEST_MS = 2500;
  const MAX_ANIMATION_CHAIN = 5;
  const { sleep, nextFrame, askWork, roots: findRoots, finishAnimations } = cwac.page;

  let startedAt = 0;
  let assetsStartedAt = -1;
  let lastActivityAt = -1;
  let idlePollCount = 0;
  let pollCount = 0;
  /** When each element began its present run of changes, and last changed. @type {WeakMap<Node, {first: number, last: number}>} */
  const motions = new WeakMap();
  /** The elements whose style or class changed since the wait ended. fades.js reads them. @type {Set<Element>} */
  const restyledElements = new Set();

  /** @param {number} time */
  function noteActivity(time) {
    if (time <= lastActivityAt || time < startedAt - QUIET_MS) return;
    lastActivityAt = time;
    idlePollCount = 0;
  }

  /** @param {string | null} style */
  const removeMovement = (style) => (style ?? "").replace(/(transform|rotate|translate|left|top)\s*:[^;]*;?/g, "");
  /** @param {NodeList} nodes */
  const countElements = (nodes) => [...nodes].filter((node) => node instanceof Element).length;

  /**
   * Return whether `change` could alter a finding, and is not part of an endless motion.
   * @param {MutationRecord} change
   * @param {number} time
   */
  function isSignificant({ target, attributeName, oldValue, addedNodes, removedNodes }, time) {
    if (attributeName) {
      const element = /** @type {Element} */ (target);
      const value = Element.prototype.getAttribute.call(element, attributeName);
      const isStyle = attributeName === "style";
      if (isStyle ? removeMovement(value) === removeMovement(oldValue) : value === oldValue) return false;
      if (isStyle || attributeName === "class") restyledElements.add(element);
      else if (element instanceof SVGElement) return false;
    } else if (!countElements(addedNodes)) return false;
    else if (countElements(addedNodes) > countElements(removedNodes)) return time - startedAt < MAX_ASSET_MS;
    const motion = motions.get(target);
    const first = motion && time - motion.last < MAX_MOTION_MS ? motion.first : time;
    motions.set(target, { first, last: time });
    return time - first < MAX_MOTION_MS;
  }

  const mutationObserver = new MutationObserver((changes) => {
    const time = performance.now();
    if (changes.filter((change) => isSignificant(change, time)).length) noteActivity(time);
  });
  /** @param {Node} root */
  const observeRoot = (root) =>
    mutationObserver.observe(root, { subtree: true, childList: true, attributes: true, attributeOldValue: true });

  const getNavigation = () =>
    /** @type {PerformanceNavigationTiming | undefined} */ (performance.getEntriesByType("navigation")[0]);
  // A script or a frame that arrives after the document was parsed has yet to run.
  const resourceObserver = new PerformanceObserver((list) => noteLateResources(list.getEntries()));
  /** @param {PerformanceEntryList} entries */
  function noteLateResources(entries) {
    const parsedAt = getNavigation()?.domContentLoadedEventStart;
    for (const entry of /** @type {PerformanceResourceTiming[]} */ (entries)) {
      if (/^(script|iframe)$/.test(entry.initiatorType) && parsedAt && entry.responseEnd > parsedAt)
        noteActivity(performance.now());
    }
  }

  /** @param {HTMLImageElement} image */
  const isLoadingImage = (image) => !image.complete && (image.loading !== "lazy" || cwac.scroll.wasVisited(image));
  /** A lazy frame that has begun to load still has its initial blank document. @param {HTMLIFrameElement} frame */
  function isLoadingFrame(frame) {
    const inner = frame.contentDocument;
    if (!inner || !frame.src.startsWith("http")) return false;
    return inner.URL === "about:blank" ? cwac.scroll.wasVisited(frame) : inner.readyState !== "complete";
  }
  /** @type {(time: number, maxAgeMs: number) => boolean} */
  const isRecent = (time, maxAgeMs) => time >= 0 && performance.now() - time < maxAgeMs;

  /** Return whether the document has pending work. @param {number} workMs The limit for timers and tasks. */
  function hasPendingWork(workMs) {
    const work = askWork();
    noteLateResources(resourceObserver.takeRecords());
    const elapsedMs = performance.now() - startedAt;
    // The requests of the top document are tracked from outside, where more is known about them.
    const hasRequest = window !== top && isRecent(work.lastRequestAt, MAX_FRAME_REQUEST_MS);
    if (elapsedMs < MAX_ASSET_MS || !work.hasLoops) noteActivity(work.lastActivityAt);
    // A loop may be about to change the page.
    if (work.hasLoops) noteActivity(startedAt);
    const isLoadingAssets = () =>
      document.readyState !== "complete" ||
      document.fonts.status === "loading" ||
      [...document.images].some(isLoadingImage) ||
      [...document.querySelectorAll("iframe")].some(isLoadingFrame);
    const isQuiet =
      lastActivityAt < startedAt - QUIET_MS || (idlePollCount >= QUIET_POLLS && !isRecent(lastActivityAt, QUIET_MS));
    idlePollCount++;
    return (
      elapsedMs < workMs &&
      (!isQuiet ||
        hasRequest ||
        work.hasAwaitedTimer ||
        work.hasTask ||
        isRecent(work.socketSilentSince, MAX_SOCKET_SILENCE_MS) ||
        isRecent(work.workerSilentSince, MAX_WORKER_SILENCE_MS) ||
        (isRecent(assetsStartedAt, MAX_ASSET_MS) && isLoadingAssets()))
    );
  }

  /** Open every `<details>`, and return whether any was closed. @param {(Document | ShadowRoot)[]} roots */
  function openDetails(roots) {
    const closed = roots.flatMap((root) => [...root.querySelectorAll("details:not([open])")]);
    for (const details of closed) {
      details.removeAttribute("name"); // Or opening one of a group would close the others.
      details.setAttribute("open", "");
    }
    return closed.length > 0;
  }

  /** @typedef {{restart: boolean, sliceMs: number, workMs: number, opensDetails: boolean}} WaitOptions */

  /**
   * Wait for up to `sliceMs`, and return whether work is still pending.
   * @param {WaitOptions} options
   */
  async function waitForIdle({ restart, sliceMs, workMs }) {
    const sliceEnd = performance.now() + sliceMs;
    if (restart || assetsStartedAt < 0) {
      startedAt = performance.now();
      pollCount = 0;
      observeRoot(document);
      // An asset that has used up its time is not waited for again.
      if (assetsStartedAt < 0) resourceObserver.observe({ type: "resource", buffered: true });
      if (assetsStartedAt < 0 || document.readyState === "complete") assetsStartedAt = startedAt;
    }
    let isBusy = hasPendingWork(workMs);
    for (; isBusy && performance.now() < sliceEnd; isBusy = hasPendingWork(workMs)) {
      if (pollCount++ % POLLS_PER_ROOT_SEARCH === 0 && lastActivityAt >= 0) findRoots().forEach(observeRoot);
      await sleep(POLL_MS);
    }
    return isBusy;
  }

  /** Open the details if `opensDetails`, finish the animations, and return the roots. @param {boolean} opensDetails */
  async function finishDocument(opensDetails) {
    const roots = findRoots();
    const hasScripts = document.scripts.length > 0;
    // A toggle listener may load content.
    if (opensDetails && openDetails(roots) && hasScripts) await sleep(0);
    // The end of one animation can start the next.
    for (let count = 0; finishAnimations(roots) && hasScripts && count < MAX_ANIMATION_CHAIN; count++)
      await nextFrame();
    restyledElements.clear();
    cwac.page.noteWindowSize();
    return roots;
  }

  cwac.loading = {
    restyledElements,
    /** Wait for up to `sliceMs` for the end of the HTML, and return whether it has come. @param {number} sliceMs */
    async waitUntilParsed(sliceMs) {
      if (cwac.page.isParsed()) return true;
      const parsed = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve, { once: true }));
      const end = performance.now() + sliceMs;
      while (!cwac.page.isParsed() && performance.now() < end) await Promise.race([parsed, sleep(100)]);
      return cwac.page.isParsed();
    },
    /** Wait for a frame's document for up to `options.sliceMs`. @param {WaitOptions} options */
    async settleFrame(options) {
      const end = performance.now() + options.sliceMs;
      for (let restart = true; ; restart = false) {
        await waitForIdle({ ...options, restart, sliceMs: end - performance.now() });
        const roots = await finishDocument(options.opensDetails);
        if (performance.now() >= end || !document.scripts.length) return;
        const signs = cwac.readContentSigns(roots);
        if (!signs.is_loading && !signs.is_transparent) return;
        await sleep(QUIET_MS);
      }
    },
    /**
     * Wait for up to `options.sliceMs`, and return the fields of `PageSnapshot` in policy.py, or null if the HTML
     * is incomplete.
     * @param {WaitOptions & {isNewWait: boolean, keepsPopups: boolean}} options
     */
    async takeSnapshot(options) {
      if (!cwac.page.isParsed()) return null;
      if (options.isNewWait) cwac.scroll.reset();
      const wasBusy = await waitForIdle(options);
      const roots = wasBusy ? findRoots() : await finishDocument(options.opensDetails);
      const isBusy = wasBusy || hasPendingWork(options.workMs);
      const work = askWork();
      // A script may have removed its element, or be in an attribute.
      const hasScripts =
        document.scripts.length + work.channelCount > 0 ||
        Math.max(work.nextTimerAt, work.lastRequestAt, work.lastActivityAt) >= 0;
      return {
        document_id: performance.timeOrigin,
        is_busy: isBusy,
        is_loaded: document.readyState === "complete",
        is_reading_body: work.isReadingBody,
        has_loops: work.hasLoops,
        has_timer: work.nextTimerAt >= 0,
        has_endless_animation: roots.some((/** @type {Document} */ root) =>
          root.getAnimations().some((each) => each.playState === "running"),
        ),
        has_task: work.hasTask,
        has_channel: work.channelCount > 0,
        has_silent_channel: Math.max(work.workerSilentSince, work.socketSilentSince) >= 0,
        has_reference_error: work.hasReferenceError,
        long_timer_seconds: work.nextLongTimerAt < 0 ? null : (work.nextLongTimerAt - performance.now()) / 1000,
        worker_urls: work.workerUrls.split(" "),
        signs: hasScripts ? cwac.readContentSigns(roots) : {},
        ...(isBusy ? {} : cwac.scroll.getState(roots, options.keepsPopups)),
      };
    },
  };
})();
