// Finds the signs that a page's content is missing: a loading indicator, an empty or transparent content area, or an
// error message.
(() => {
  const THIN_TEXT_LENGTH = 200;
  const SPARSE_TEXT_LENGTH = 500;
  const MAX_INDICATOR_TOP = 1200;
  const VISIBLE = { opacityProperty: true, visibilityProperty: true };

  const MAIN = "main, [role=main]";
  const FURNITURE =
    "header, nav, footer, aside, dialog, [role=banner], [role=navigation], [role=contentinfo], [role$=dialog]";
  const HEADING = "h1, h2, h3, h4, h5, h6, [role=heading]";
  const NON_TEXT_CONTENT =
    "button, input, select, textarea, img, canvas, video, audio, iframe, frame, object, embed, [role=img]";
  const PROGRESS = "progress, [role=progressbar]";
  const INDETERMINATE = "progress:not([value]), [role=progressbar]:not([aria-valuenow]), [aria-busy=true]";
  const EMPTY_CONTAINER = ":is(div, section, ul, ol, tbody)[id]:not(:has(*)), app-root:not(:has(*))";
  const EMPTY_BY_DESIGN =
    /(^|[^a-z])(ads?|log)([^a-z]|$)|advert|banner|chat|consent|cookie|message|modal|notif|overlay|portal|status|toast|widget/i;
  const LOADING_WORDS =
    "loading|please wait|one moment|chargement|cargando|carregando|caricamento|laden|wird geladen|загрузка|読み込み中|加载中";
  const LOADING_PHRASE = new RegExp(`^(${LOADING_WORDS}|fetching)(,? [\\p{L}']+){0,4} ?(…|\\.{2,})$`, "iu");
  const LOADING_LABEL = new RegExp(`^(${LOADING_WORDS})\\.?$`, "iu");
  const LOADING_NAME = /spin|load|skeleton|shimmer|placeholder/i;
  const ERROR_TEXT = /went wrong|(failed|unable) to|could(n.t| not)|try again|\berror\b|unavailable/i;

  // In a form, a field's name hides the property of the same name, so the methods come from the prototype.
  /** @type {(element: Element, selector: string) => Element | null} */
  function findAncestor(element, selector) {
    const root = Node.prototype.getRootNode.call(element);
    const match = Element.prototype.closest.call(element, selector);
    return match ?? (root instanceof ShadowRoot ? findAncestor(root.host, selector) : null);
  }
  /** @type {(element: Element, options?: CheckVisibilityOptions) => boolean} */
  const isShown = (element, options) => Element.prototype.checkVisibility.call(element, options);
  /** @param {Element} element */
  const getBox = (element) => Element.prototype.getBoundingClientRect.call(element);
  /** @param {Element} element */
  function isProminent(element) {
    const { top, right, bottom } = getBox(element);
    return isShown(element, VISIBLE) && right > 0 && bottom + scrollY > 0 && top + scrollY < MAX_INDICATOR_TOP;
  }

  /**
   * Measure the text of the content area, up to SPARSE_TEXT_LENGTH, and collect the loading labels of the whole page.
   * @param {(Document | ShadowRoot)[]} roots
   * @param {(element: Element) => boolean} isContent
   */
  function measureText(roots, isContent) {
    const text = { length: 0, hasHeading: false, hasTransparent: false, hasError: false };
    /** @type {Element[]} */
    const labels = [];
    for (const root of roots) {
      const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
      for (let node = walker.nextNode(); node; node = walker.nextNode()) {
        const value = node.nodeValue?.trim() ?? "";
        const isPhrase = LOADING_PHRASE.test(value);
        const isLabel = isPhrase || LOADING_LABEL.test(value);
        if (!value || (!isLabel && text.length >= SPARSE_TEXT_LENGTH)) continue;
        let element = node.parentElement ?? /** @type {ShadowRoot} */ (root).host;
        while (element.parentElement && !isShown(element) && getComputedStyle(element).display === "contents") {
          element = element.parentElement;
        }
        if (!isShown(element)) continue;
        const mention = `a, button, code, pre, option${isPhrase ? "" : `, li, th, td, dt, label, ${HEADING}`}`;
        if (isLabel && !findAncestor(element, mention)) labels.push(element);
        else if (!isContent(element)) continue;
        else if (!isShown(element, VISIBLE)) text.hasTransparent = true;
        else {
          text.hasError ||= ERROR_TEXT.test(value);
          if (findAncestor(element, HEADING)) text.hasHeading = true;
          else text.length += value.length;
        }
      }
    }
    return { ...text, labels: labels.filter(isProminent) };
  }

  /** @param {(Document | ShadowRoot)[]} roots */
  function findSpinners(roots) {
    return roots
      .flatMap((root) => root.getAnimations())
      .flatMap(({ effect }) => {
        const element = effect instanceof KeyframeEffect ? effect.target : null;
        if (!element || effect?.getComputedTiming().endTime !== Infinity) return [];
        const names = [element, element.parentElement].map((each) => `${each?.id} ${each?.getAttribute("class")}`);
        return LOADING_NAME.test(names.join()) ? [element] : [];
      });
  }

  /**
   * Return the fields of `ContentSigns` in policy.py.
   * @param {(Document | ShadowRoot)[]} roots
   */
  cwac.readContentSigns = (roots) => {
    /** @param {string} selector */
    const findAll = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
    const hasMain = findAll(MAIN).some((element) => isShown(element));
    /** @param {Element} element */
    const isContent = (element) => (hasMain ? !!findAncestor(element, MAIN) : !findAncestor(element, FURNITURE));
    const text = measureText(roots, isContent);
    const hasNoText = text.length === 0;
    const isBlank =
      hasNoText &&
      !cwac.page.closedHosts().length &&
      !findAll(NON_TEXT_CONTENT).some((element) => isShown(element, VISIBLE) && isContent(element));
    // A label for screen readers alone belongs to a spinner.
    const hasLabel = text.labels.some((element) => getBox(element).width > 2);
    const hasSpinner =
      text.labels.length > 0 ||
      [...findAll(isBlank ? PROGRESS : INDETERMINATE), ...findSpinners(roots)].some(isProminent);
    const isSparse = text.length < SPARSE_TEXT_LENGTH;
    const isEmpty = isBlank && !text.hasHeading;
    const hasEmptyContainer = findAll(EMPTY_CONTAINER).some(
      (element) =>
        !element.shadowRoot &&
        !element.textContent?.trim() &&
        !element.matches("[aria-live], [role]") &&
        !EMPTY_BY_DESIGN.test(element.id) &&
        isShown(element) &&
        isContent(element),
    );
    const isUndisplayed =
      !!document.body && !isShown(document.body) && getComputedStyle(document.body).display !== "contents";
    return {
      is_transparent: isUndisplayed || (isEmpty && text.hasTransparent),
      is_loading: (hasLabel && isSparse) || (isBlank && (hasSpinner || findAll(INDETERMINATE).some(isProminent))),
      is_empty: isEmpty,
      has_loading_label: hasLabel,
      has_placeholder: hasSpinner || (hasEmptyContainer && text.length < THIN_TEXT_LENGTH),
      has_empty_container: hasEmptyContainer,
      is_sparse: isSparse,
      has_error_message: text.hasError && isSparse,
    };
  };
})();
