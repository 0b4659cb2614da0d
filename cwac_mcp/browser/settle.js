// What our scripts share about a document: its roots, its animations, and what the probes have seen.
(() => {
  // A document that is sandboxed without scripts fires no timer and no listener, not even ours. Promises still settle.
  let nothing;
  function sleep(ms) {
    if (!matchMedia("(scripting: none)").matches) return new Promise((wake) => setTimeout(wake, ms));
    nothing ??= new Int32Array(new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true }).buffer);
    return Atomics.waitAsync(nothing, 0, 0, ms).value;
  }
  const nextFrame = () => Promise.race([new Promise(requestAnimationFrame), sleep(200)]);

  // Sends an event to a script among the page's globals, and gives its answer, if it is there.
  function ask(question, answer, detail) {
    let reply;
    const listen = (event) => (reply = event.detail);
    addEventListener(answer, listen);
    dispatchEvent(new CustomEvent(question, { detail }));
    removeEventListener(answer, listen);
    return reply;
  }

  // What loading/probes/work.js has seen. A tab that we did not open has no probe.
  const NO_WORK = { workerUrls: "", channelCount: 0, newDelayMs: -1, lastActivityAt: -1, lastRequestAt: -1, nextTimerAt: -1, nextLongTimerAt: -1, workerSilentSince: -1, socketSilentSince: -1 };
  const askWork = () => JSON.parse(ask("cwac:work?", "cwac:work") ?? null) ?? NO_WORK;

  // What probe.js has seen.
  function askProbe(unprobed = { looping: false, sizeMattered: true }) {
    const reply = ask("cwac:ask", "cwac:answer");
    return reply ? { ...JSON.parse(reply), looping: askWork().hasLoops } : unprobed;
  }

  function closedHosts() {
    const hosts = [];
    const listen = (event) => hosts.push(event.composedPath()[0]);
    addEventListener("cwac:closed", listen, true);
    dispatchEvent(new Event("cwac:ask-closed"));
    removeEventListener("cwac:closed", listen, true);
    return [...new Set(hosts)];
  }

  function roots(root = document, found = []) {
    found.push(root);
    for (const element of root.querySelectorAll("*")) {
      // In a form, a field's name hides the property of the same name.
      if (element.shadowRoot?.host) roots(element.shadowRoot, found);
    }
    return found;
  }

  // Jump to the end of each animation that has one, so that a fade is never caught half way. Says if any had.
  function finishAnimations(all = roots()) {
    let finished = false;
    for (const animation of all.flatMap((root) => root.getAnimations())) {
      const ends = Number.isFinite(animation.effect?.getComputedTiming().endTime);
      if (!ends || animation.playState !== "running" || !animation.playbackRate) continue;
      animation.finish();
      finished = true;
    }
    return finished;
  }

  const CONTENT =
    "a[href], button, input, select, textarea, img, canvas, video, audio, iframe, frame, object, embed, [role=img]";
  const WAITING_WORDS = /^((loading|please wait)( \p{L}+){0,2})?[\s.…]*$/iu;
  function ownText(node) {
    if (node instanceof ShadowRoot) return [...node.childNodes].map(ownText).join("");
    return node instanceof Text ? node.data : node.matches?.("style, script") ? "" : (node.innerText ?? "");
  }
  const textOf = (all) => all.map(ownText).join("").trim();

  // Whether an element shows nothing yet, or only that it is loading.
  function isEmpty(element) {
    const holdsContent = (root) => [].some.call(root.querySelectorAll(CONTENT), (each) => each.checkVisibility());
    if (!element || holdsContent(element)) return false;
    if (getComputedStyle(element).display === "none") return true;
    const all = roots(element);
    return !all.some(holdsContent) && WAITING_WORDS.test(textOf(all)) && !closedHosts().length;
  }

  // A response that has all come. A document that a script opened again may be "loading" for ever.
  const isParsed = () =>
    document.readyState !== "loading" || performance.getEntriesByType("navigation")[0]?.domInteractive > 0;
  const windowSize = () => `${innerWidth}x${innerHeight}`;
  let firstSize = null; // Set once the document has settled.

  cwac.page = {
    ask,
    askProbe,
    roots,
    finishAnimations,
    askWork,
    sleep,
    nextFrame,
    noteWindowSize: () => void (firstSize ??= windowSize()),
    closedHosts,
    isParsed,
    // A page whose scripts were to draw it, and have not.
    isUndrawn: () =>
      (!!document.querySelector("script[src]") || askWork().lastRequestAt >= 0) && isEmpty(document.body),
    clear() {
      for (let id = setTimeout(() => {}, 1), left = 100000; id > 0 && left > 0; id--, left--) clearTimeout(id);
      document.open(); // Drops every listener as well as every node.
      document.close();
    },
    // Resize handlers and observers run with the next frame.
    async sizeMattered() {
      if (askProbe().sizeMattered) return true;
      if (!document.querySelector("script, [onresize], iframe, frame")) return false;
      await nextFrame();
      return askProbe().sizeMattered;
    },
    // A frame of a fixed size does not see the window change.
    frameSizeMattered: () =>
      !!firstSize && windowSize() !== firstSize && document.scripts.length > 0 && askProbe().sizeMattered,
  };
})();
