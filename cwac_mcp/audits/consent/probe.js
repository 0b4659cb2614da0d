// Finds the elements that may be a modal or a consent banner, with a few hit tests and selector queries.
(() => {
  const { contains, getAncestors, getElementAt, getElementOver, getSubtree, getText, getViewportBox, isVisible } =
    cwac.dialogDom;
  const COLUMNS = [0.5, 0.06, 0.94];
  const ROWS = [0.5, 0.95, 0.04, 0.8, 0.2];
  const MIN_COVERED_FRACTION = 0.9;
  const MAX_BANNER_CHARACTERS = 3000;
  const MAX_CANDIDATES = 50;
  const MAX_CONTENT_SAMPLES = 500;
  const DIALOG = "dialog[open], [role=dialog], [role=alertdialog], [aria-modal=true]";
  const MODAL = "dialog:modal, [aria-modal=true]";
  const NAMED_BANNER =
    ":is(div, section, aside, form):is([id*=cookie i], [class*=cookie i], [aria-label*=cookie i], [id*=consent i], [class*=consent i])";
  const MAIN = "main, [role=main]";
  const CONTENT = "h1, h2, h3, p, a, li, td, img, label, input, button";
  const COOKIE_WORD =
    /cookie|\bkakor|eväste|\bsüti|çerez|ciastecz|slapuk|sīkdat|küpsis|piškot|kolačić|témoins|informasjonskaps|vafrakök|pihikete|cwcis|куки|бисквитк|クッキー|쿠키|คุกกี้|تعريف الارتباط|עוגיות/i;
  const CONSENT_WORD = /consent|gdpr|privacy|tracking|einwilligung|datenschutz|confidentialité|privacidad/i;

  /** @typedef {{panel: Element, backdrops: Element[], isModal: boolean, isBlocking: boolean}} Candidate */
  /** @type {Candidate[]} */
  let candidates = [];

  /** @param {Element} element */
  const isFixed = (element) => getComputedStyle(element).position === "fixed";

  /** @param {Element} element */
  function fillsViewport(element) {
    const { width, height } = getViewportBox(element);
    return width * height >= MIN_COVERED_FRACTION * innerWidth * innerHeight;
  }

  /** @param {Element} element */
  const isFrame = (element) => element instanceof HTMLIFrameElement && isVisible(element);

  /** @param {Element} element */
  const hasContent = (element) => getText(element) !== "" || getSubtree(element).some(isFrame);

  /** @param {CSSStyleDeclaration} style */
  function isTranslucent({ backgroundColor, opacity, backdropFilter }) {
    const alpha = Number(/(?:rgba\(.*,|\/) ?([\d.]+)\)/.exec(backgroundColor)?.[1] ?? 1) * Number(opacity);
    return (alpha > 0 && alpha < 1) || backdropFilter !== "none";
  }

  /** Return the style of the pseudo-element of `element` that is fixed over the whole viewport, if it has one.
   * @param {Element} element */
  function getPseudoBackdropStyle(element) {
    return ["::before", "::after"]
      .map((pseudo) => getComputedStyle(element, pseudo))
      .find(({ position, content, width, height }) => {
        const area = Number.parseFloat(width) * Number.parseFloat(height);
        return position === "fixed" && content !== "none" && area >= MIN_COVERED_FRACTION * innerWidth * innerHeight;
      });
  }

  /** Return the topmost element at each point of a grid, with the centre first. */
  const hitTestGrid = () =>
    ROWS.flatMap((row) => COLUMNS.map((column) => getElementAt(column * innerWidth, row * innerHeight)));

  /** Return whether `hit`, at grid point `index`, is outside its own box, as the host of a closed shadow root can be.
   * @param {Element | null} hit
   * @param {number} index */
  function isHitOutsideBox(hit, index) {
    if (!hit || hit === document.documentElement || hit === document.body || hit.shadowRoot) return false;
    const [x, y] = [
      COLUMNS[index % COLUMNS.length] * innerWidth,
      ROWS[Math.floor(index / COLUMNS.length)] * innerHeight,
    ];
    const { left, top, right, bottom } = hit.getBoundingClientRect();
    return x < left - 1 || x > right + 1 || y < top - 1 || y > bottom + 1;
  }

  /** Return the fixed layers that fill the viewport and are topmost at one of `hits`.
   * @param {(Element | null)[]} hits
   * @returns {Element[]} */
  function findCovers(hits) {
    const covers = [...new Set(hits)].flatMap((hit) => {
      if (!hit || hit === document.documentElement || hit === document.body) return [];
      if (getPseudoBackdropStyle(hit)) return [hit];
      const layer = getAncestors(hit).find(isFixed);
      return layer && fillsViewport(layer) ? [layer] : [];
    });
    return [...new Set(covers)].filter((cover) => isVisible(cover) || getComputedStyle(cover).display === "contents");
  }

  /** Return whether `layers` lie over most of the other content in the viewport. A background or an app shell does not.
   * @param {Element[]} layers */
  function coversContent(layers) {
    const isInLayer = (/** @type {Element} */ element) => layers.some((layer) => contains(layer, element));
    const samples = [...document.querySelectorAll(CONTENT)].slice(0, MAX_CONTENT_SAMPLES);
    const topmost = samples.flatMap((element) => (isInLayer(element) ? [] : (getElementOver(element) ?? [])));
    return topmost.filter(isInLayer).length > topmost.length / 2;
  }

  /** Return whether `element`, which has no dialog role, holds too little to be the page or its navigation.
   * @param {Element} element */
  const isBannerSized = (element) =>
    !element.matches(MAIN) &&
    !element.querySelector(`${MAIN}, nav, [role=navigation]`) &&
    getText(element).length <= MAX_BANNER_CHARACTERS;

  /** @param {Element} element */
  function mayAskForConsent(element) {
    const frames = getSubtree(element).filter(isFrame);
    const text = [
      getText(element),
      element.getAttribute("class"),
      ...frames.map((/** @type {Element} */ frame) => frame.outerHTML),
    ].join(" ");
    const hasWideFrame = frames.some((/** @type {Element} */ frame) => getViewportBox(frame).width > innerWidth * 0.8);
    return hasWideFrame || COOKIE_WORD.test(text) || CONSENT_WORD.test(text);
  }

  /** Return the modal that `cover` belongs to, for markup with no dialog role.
   * @param {Element} cover
   * @param {(Element | null)[]} hits
   * @returns {Candidate[]} */
  function findUnmarkedModal(cover, hits) {
    const isDimming = isTranslucent(getPseudoBackdropStyle(cover) ?? getComputedStyle(cover));
    if (!isDimming && !isBannerSized(cover)) return [];
    const isPositioned = (/** @type {Element} */ element) => /fixed|absolute/.test(getComputedStyle(element).position);
    const nearby = [
      ...hits.map((hit) => getAncestors(hit).findLast(isPositioned)),
      ...(cover.parentNode?.children ?? []),
    ];
    const panels = [cover, ...nearby].filter(
      (element) =>
        element && isPositioned(element) && contains(element, getElementOver(element)) && hasContent(element),
    );
    const panel = hasContent(cover)
      ? cover
      : (panels.filter(isBannerSized).find(mayAskForConsent) ?? panels[0] ?? cover);
    if (!(isDimming || hasContent(cover)) || !coversContent([cover, panel])) return [];
    return [{ panel, backdrops: [cover], isModal: true, isBlocking: true }];
  }

  /** Return whether the main content, or the top heading of a page with none, is inert or inside `aria-hidden`. */
  function isPageDisabled() {
    const mains = [...document.querySelectorAll(MAIN)];
    const parts = mains.length ? mains : [...document.querySelectorAll("h1")].map((heading) => heading.parentElement);
    return parts.length > 0 && parts.every((part) => part?.closest("[inert], [aria-hidden=true]"));
  }

  /** Return whether the main content is disabled or is not rendered. */
  function isMainHidden() {
    const mains = [...document.querySelectorAll(MAIN)];
    const isRendered = (/** @type {Element} */ main) => isVisible(main) || [...main.children].some(isVisible);
    return isPageDisabled() || (mains.length > 0 && !mains.some(isRendered));
  }

  /** Return the open modals, topmost first, and then the possible consent banners.
   * @param {(Element | null)[]} hits
   * @returns {Candidate[]} */
  function findCandidates(hits) {
    /** @type {Element[]} */
    const hitAncestors = [...new Set([...new Set(hits)].flatMap(getAncestors))];
    const covers = findCovers(hits);
    const isOnTop = (/** @type {Element} */ element) => contains(element, getElementOver(element));
    const isFloating = (/** @type {Element} */ element) =>
      getAncestors(element).some(
        (/** @type {Element} */ ancestor) => isFixed(ancestor) && !ancestor.querySelector(MAIN),
      );
    const marked = [
      ...new Set([...hitAncestors.filter((each) => each.matches(DIALOG)), ...document.querySelectorAll(DIALOG)]),
    ];
    const dialogs = marked.filter(
      (each) =>
        each.matches(":modal") || (isVisible(each) && isPageDisabled()) || isOnTop(each) || hitAncestors.includes(each),
    );

    /** @type {Candidate[]} */
    const modals = dialogs.flatMap((panel) => {
      const backdrops = covers.filter((cover) => contains(panel, cover) || coversContent([cover, panel]));
      const isBlocking = panel.matches(":modal") || backdrops.length > 0 || isMainHidden();
      const isModal = isBlocking || (panel.matches(MODAL) && isFloating(panel));
      return isModal ? [{ panel, backdrops, isModal, isBlocking }] : [];
    });
    if (!modals.length) modals.push(...covers.flatMap((cover) => findUnmarkedModal(cover, hits)));

    const isPinned = (/** @type {Element} */ element) => /fixed|sticky/.test(getComputedStyle(element).position);
    const named = [...document.querySelectorAll(NAMED_BANNER)].slice(0, MAX_CANDIDATES).filter((element) => {
      if (isFloating(element)) return getElementOver(element);
      return isVisible(element) && !element.closest(`${MAIN}, article, footer`) && !element.querySelector("h1");
    });
    const unmarked = [...hitAncestors.filter(isPinned), ...named].filter(isBannerSized);
    const banners = [...new Set([...dialogs, ...unmarked])].filter(mayAskForConsent);
    // A banner is its outermost element, unless that fills the viewport: it may then be an app shell.
    const outermost = banners.filter(
      (banner) => !banners.some((other) => other !== banner && !covers.includes(other) && contains(other, banner)),
    );
    outermost.sort((first, second) => Number(covers.includes(first)) - Number(covers.includes(second)));
    return [
      ...modals,
      ...outermost.map((panel) => ({
        panel,
        backdrops: [],
        isModal: false,
        isBlocking: covers.includes(panel) || isMainHidden(),
      })),
    ];
  }

  /** Return a CSS selector for `element`, or for its outermost shadow host.
   * @param {Element} element
   * @returns {string} */
  function buildSelector(element) {
    const root = element.getRootNode();
    if (root instanceof ShadowRoot) return buildSelector(root.host);
    const parent = element.parentElement;
    if (!parent) return ":root";
    const index = [...Reflect.get(Element.prototype, "children", parent)].indexOf(element);
    return `${buildSelector(parent)} > :nth-child(${index + 1})`;
  }

  cwac.dialogProbe = {
    COOKIE_WORD,
    DIALOG,
    findBareCovers: () => findCovers(hitTestGrid()).filter((cover) => !hasContent(cover) && coversContent([cover])),
    getCandidate: (/** @type {number} */ index) => candidates[index],
    getFrames: (/** @type {number} */ index) => getSubtree(candidates[index].panel).filter(isFrame),
    isMainHidden,
    probe() {
      const hits = hitTestGrid();
      candidates = document.body ? findCandidates(hits) : [];
      return {
        // Only trusted events are counted, and each document has its own count.
        wasClicked: (performance.eventCounts.get("click") ?? 0) > 0,
        hasChangedRoute: performance.getEntriesByType("navigation")[0]?.name !== location.href,
        isPageDisabled: isPageDisabled(),
        mayHaveClosedLayer: hits.some(isHitOutsideBox),
        candidates: candidates.map(({ panel, isModal, isBlocking }, index) => ({
          selector: buildSelector(panel),
          frameCount: cwac.dialogProbe.getFrames(index).length,
          isModal,
          isBlocking,
        })),
      };
    },
  };
})();
