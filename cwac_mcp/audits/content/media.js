// Sound and movement: players, endless animations, and text that keeps changing.
(() => {
  const { refer, tidy } = cwac.evidence;
  const { all, closest, lineage, shown } = cwac.geometry;
  const CONTROL = "button, [role~=button], [role~=switch], [type=button], [type=checkbox], a[href^='#'], [onclick]";
  const isProgressNamed = cwac.words.matchClassOrId("spin(ner|ning)?|(pre|page)?load(er|ing)|n?progress(bar)?|skeleton|placeholder");
  // A class of the whole page, such as "is-loading", says nothing about one element.
  const showsProgress = (element) =>
    closest(element, "[role~=progressbar], [aria-busy=true]") || lineage(element).some((up) => !up.matches("html, body") && isProgressNamed(up));
  const SILENT_BYTES_PER_SECOND = 500;
  // How the common carousel libraries are told to turn by themselves.
  const SELF_TURNING =
    "[data-ride=carousel]:not([data-interval=false]), [data-bs-ride=carousel]:not([data-bs-interval=false]), [data-autoplay=true]";
  const LOAD_MS = 1500;
  const COUNT_MS = 300;
  const FIRST_CHANGE_MS = 1100;
  const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

  // Null when it cannot be told. A track of pure silence packs into a few bytes, and may yet have sound later on.
  function hasSound(player) {
    if (player.readyState < HTMLMediaElement.HAVE_CURRENT_DATA) return null;
    const bytes = player.webkitAudioDecodedByteCount;
    if (!bytes) return player.localName === "audio";
    return bytes > SILENT_BYTES_PER_SECOND * (1 + player.currentTime) ? true : null;
  }

  async function readPlayers() {
    const players = all("audio, video").filter((one) => one.currentSrc && (one.autoplay || !one.paused || shown(one)));
    const loading = (one) => one.networkState === one.NETWORK_LOADING && one.readyState < one.HAVE_CURRENT_DATA;
    for (let waited = 0; waited < LOAD_MS && players.some(loading); waited += 25) await sleep(25);
    // The count of decoded bytes comes a moment after the data.
    if (players.some((one) => hasSound(one) === false)) await sleep(COUNT_MS);
    return players.map((player) => {
      const [, start = 0, end = player.duration] = /#t=([\d.]+)?(?:,([\d.]+))?/.exec(player.currentSrc) ?? [];
      const around = lineage(player).slice(1, 4).find((up) => tidy(up.innerText));
      return {
        ref: refer(player),
        kind: player.localName,
        shown: shown(player),
        controls: player.controls,
        autoplay: player.autoplay || !player.paused,
        muted: player.muted || player.volume === 0,
        seconds: player.loop ? 1e9 : Math.min(1e9, end - start) || 0,
        sound: hasSound(player),
        tracks: [...player.textTracks].map((track) => track.kind),
        around: tidy(around?.innerText).slice(0, 3000),
      };
    });
  }

  function readAnimations() {
    const endless = cwac.page.roots().flatMap((root) => root.getAnimations()).filter((animation) => {
      const timing = animation.effect?.getComputedTiming();
      return animation.playState === "running" && timing?.endTime === Infinity && animation.timeline === document.timeline;
    });
    return endless.flatMap(({ effect }) => {
      const element = effect.target;
      if (!element?.checkVisibility() || showsProgress(element) || !shown(element.parentElement ?? element)) return [];
      return {
        ref: refer(element),
        width: element.offsetWidth ?? 0,
        height: element.offsetHeight ?? 0,
        text: effect.pseudoElement ? "" : tidy(element.innerText).slice(0, 200),
        properties: [...new Set(effect.getKeyframes().flatMap(Object.keys))],
      };
    });
  }

  // Counts the changes to each element's text from now on. A page that changes nothing is not watched for long.
  function watchText(limitMs) {
    const start = performance.now();
    const changes = new Map();
    const observer = new MutationObserver((records) => {
      for (const element of new Set(records.map(({ target }) => (target.data === undefined ? target : target.parentElement)))) {
        if (!element || !document.body?.contains(element) || element.childElementCount > 20) continue;
        const text = tidy(element.textContent).slice(0, 200);
        const seen = changes.get(element) ?? { count: 0 };
        if (text !== seen.text) changes.set(element, { text, count: seen.count + 1, lastMs: performance.now() - start });
      }
    });
    observer.observe(document, { subtree: true, childList: true, characterData: true });
    const changing = () => [...changes].filter(([element]) => shown(element) && !showsProgress(element));
    const until = (ms) => sleep(Math.max(1, start + ms - performance.now()));
    return async (wait) => {
      if (wait) await until(FIRST_CHANGE_MS);
      if (wait && changing().length) await until(limitMs);
      observer.disconnect();
      return changing().map(([element, seen]) => ({ ref: refer(element), ...seen }));
    };
  }

  const readControls = () =>
    all(CONTROL).filter(shown).slice(0, 500).map((one) => `${cwac.names.of(one)} ${one.labels?.[0]?.textContent ?? ""} ${one.id} ${one.getAttribute("class") ?? ""}`.slice(0, 200));

  const readCarousels = () => all(SELF_TURNING).filter(shown).map(refer);

  cwac.media = { readCarousels, readPlayers, readAnimations, watchText, readControls };
})();
