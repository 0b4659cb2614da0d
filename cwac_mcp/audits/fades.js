// Finds text whose opacity or colour keeps changing, and holds it at its most legible value.
(() => {
  const MAX_CANDIDATES = 100;
  const SAMPLE_MS = 25;
  const REST_MS = 2500; // Text that goes unchanged for this long is at rest.
  const MAX_WATCH_MS = 6000;
  const CYCLE_SAMPLES = 20;
  const MIN_CHANGE = 0.02;
  const FADE_PROPERTY = /(^|[\s,;])(opacity|color|all)\b/;
  const { sleep, askWork, roots: findRoots, finishAnimations } = cwac.page;

  /** @typedef {{opacity: number, color: string, score: number}} Sample */
  /** @type {WeakSet<Element>} */
  const checked = new WeakSet();
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  /** Return the luma and the alpha of a CSS `color`, each from 0 to 1. @param {string} color */
  function parseColor(color) {
    if (!canvas) return { luma: 0, alpha: 1 };
    canvas.clearRect(0, 0, 1, 1);
    canvas.fillStyle = color;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue, alpha] = canvas.getImageData(0, 0, 1, 1).data;
    return { luma: (0.299 * red + 0.587 * green + 0.114 * blue) / 255, alpha: alpha / 255 };
  }

  /** Return `element` and its ancestors, innermost first. @param {Element | null} element */
  function listAncestors(element) {
    const ancestors = [];
    for (let each = element; each; each = cwac.elements.parentOf(each)) ancestors.push(each);
    return ancestors;
  }

  /** Return a function that samples `element`. A higher score is more legible. @param {Element} element */
  function createSampler(element) {
    const backgrounds = listAncestors(element).map((each) => parseColor(getComputedStyle(each).backgroundColor));
    const backgroundLuma = backgrounds.find(({ alpha }) => alpha > 0.5)?.luma ?? 1;
    return () => {
      const { opacity, color } = getComputedStyle(element);
      const { luma, alpha } = parseColor(color);
      // The offset lets opacity count where the background is an image, which is not measured.
      return { opacity: +opacity, color, score: (+opacity * alpha * (1 + Math.abs(luma - backgroundLuma))) / 2 };
    };
  }

  /**
   * Hold the properties that vary among `samples` at their best values. An animation leaves the markup as it is.
   * @type {(element: Element, samples: Sample[]) => void}
   */
  function holdAtBest(element, samples) {
    const best = samples.reduce((a, b) => (b.score > a.score ? b : a));
    /** @type {Keyframe} */
    const keyframe = {};
    // The samples rarely fall on the peak itself.
    if (samples.some(({ opacity }) => opacity !== best.opacity)) keyframe.opacity = Math.ceil(best.opacity * 20) / 20;
    if (samples.some(({ color }) => color !== best.color)) keyframe.color = best.color;
    element.animate([keyframe, keyframe], { fill: "forwards" }).persist();
  }

  /** Hold each element that an endless CSS animation fades, and return whether there was one. @param {Set<Element>} elements */
  function holdAnimated(elements) {
    let hasHeld = false;
    for (const animation of findRoots().flatMap((/** @type {Document} */ root) => root.getAnimations())) {
      const { effect, currentTime } = animation;
      const { endTime, duration, delay } = effect.getComputedTiming();
      if (endTime !== Infinity || effect.pseudoElement || !elements.has(effect.target)) continue;
      if (!effect.getKeyframes().some((/** @type {Keyframe} */ frame) => "opacity" in frame || "color" in frame))
        continue;
      const takeSample = createSampler(effect.target);
      const samples = Array.from({ length: CYCLE_SAMPLES + 1 }, (_, index) => {
        animation.currentTime = delay + (duration * index) / CYCLE_SAMPLES;
        return takeSample();
      });
      animation.currentTime = currentTime;
      holdAtBest(effect.target, samples);
      elements.delete(effect.target);
      checked.add(effect.target);
      hasHeld = true;
    }
    return hasHeld;
  }

  /** Watch `elements` until each has passed a peak or is at rest, and return whether any changed. @param {Element[]} elements */
  async function watchScripted(elements) {
    const startedAt = performance.now();
    const watches = elements.map((element) => {
      const takeSample = createSampler(element);
      const first = takeSample();
      return {
        element,
        takeSample,
        samples: [first],
        last: first,
        changedAt: startedAt,
        hasRisen: false,
        hasFallen: false,
      };
    });
    let active = watches;
    while (active.length && performance.now() - startedAt < MAX_WATCH_MS) {
      await sleep(SAMPLE_MS);
      finishAnimations([document]);
      active = active.filter((watch) => {
        const sample = watch.takeSample();
        const change = sample.score - watch.last.score;
        watch.samples.push(sample);
        if (Math.abs(change) >= MIN_CHANGE) {
          if (change < 0 && watch.hasRisen) return false;
          watch[change > 0 ? "hasRisen" : "hasFallen"] = true;
          watch.last = sample;
          watch.changedAt = performance.now();
        }
        // Text that has only faded out may yet come back.
        return (watch.hasFallen && !watch.hasRisen) || performance.now() - watch.changedAt < REST_MS;
      });
    }
    for (const { element, samples, hasRisen } of watches) if (hasRisen) holdAtBest(element, samples);
    return watches.some(({ hasRisen, hasFallen }) => hasRisen || hasFallen);
  }

  /**
   * Bring fading text to rest, and return whether the audit that reported `targets` may have seen it in motion.
   * @param {string[]} targets The elements that have a contrast finding.
   */
  cwac.bringTextToRest = async (targets) => {
    /** @type {Set<Element>} */
    const restyled = cwac.loading.restyledElements;
    /** @param {Element} element */
    const hasInlineFade = (element) => FADE_PROPERTY.test(element.getAttribute("style") ?? "");
    const reported = new Set(
      targets
        .flatMap((target) => listAncestors(cwac.elements.locate(target).element))
        .filter((each) => !checked.has(each)),
    );
    const hasHeld = holdAnimated(reported);
    const { nextTimerAt } = askWork();
    const hasTimer = nextTimerAt >= 0 && nextTimerAt - performance.now() < REST_MS;
    /** @param {Element} element */
    function mayFade(element) {
      const { opacity, transitionProperty, transitionDuration } = getComputedStyle(element);
      const hasTransition = FADE_PROPERTY.test(transitionProperty) && /[1-9]/.test(transitionDuration);
      if (restyled.has(element)) return hasTransition || hasInlineFade(element) || +opacity < 1;
      return hasTimer && +opacity < 1 && (hasTransition || hasInlineFade(element));
    }
    // Text that was wholly transparent during the audit has no finding.
    const unreported = [...restyled].filter(
      (element) =>
        !checked.has(element) && /opacity/.test(element.getAttribute("style") ?? "") && element.textContent?.trim(),
    );
    const candidates = [...new Set([...[...reported].filter(mayFade), ...unreported])].slice(0, MAX_CANDIDATES);
    const wasRestyled = candidates.some((element) => restyled.has(element));
    for (const element of candidates) checked.add(element);
    return (await watchScripted(candidates)) || hasHeld || wasRestyled;
  };
})();
