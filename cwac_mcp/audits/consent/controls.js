// Classifies a dialog and its controls, and presses them. `index` is that of a candidate of the last probe, or null
// for the whole document, which is then a frame inside a dialog.
(() => {
  const heuristics = Reflect.get(globalThis, "module").exports;
  Reflect.deleteProperty(globalThis, "module");
  const { getAncestors, getSubtree, getText, getViewportBox, isVisible } = cwac.dialogDom;
  const { COOKIE_WORD, DIALOG, getCandidate } = cwac.dialogProbe;
  const POLL_MS = 25;
  const CONTROL = "button, a, input[type=button], input[type=submit], [role=button], [onclick], [class*=close i]";
  const TEXT_FIELD = "textarea, input:is([type=email], [type=password], [type=tel])";
  const CLOSE_VERBS = [
    "close|dismiss|schlie(ß|ss)en|fermer|cerrar|chiudi|fechar|sluiten|stäng|luk|lukk|sulje|zamknij|zavřít|zavrieť",
    "bezárás|închide|kapat|zatvori|cau|katia|tutup|đóng|закрыть|закрити|κλείσιμο|閉じる|关闭|關閉|닫기|إغلاق|סגור",
  ].join("|");
  const DIALOG_NOUNS =
    "dialog|modal|pop-?up|window|banner|message|overlay|notice|button|fenster|fenêtre|ventana|finestra";
  const DEFERRALS = [
    "no,? thanks?( you)?|not now|(maybe|remind me) later|nein,? danke|später|non,? merci|plus tard|no,? gracias",
    "ahora no|no,? grazie|não,? obrigado|agora não|nee,? bedankt|nej,? ta[ck]k?",
  ].join("|");
  // The whole label must match: "Close account" is no way to close a dialog.
  const CLOSE_LABEL = new RegExp(
    `^([x×✕✖✗╳⨯]|[×✕ ]*(${CLOSE_VERBS})( (this|the|la))?( (cookie|newsletter))?( (${DIALOG_NOUNS}))*[×✕ ]*|${DEFERRALS})[.!]?$`,
    "i",
  );
  const CLOSE_CLASS = /(^|[\s_-])close(-?(button|btn|icon))?($|\s)/i;

  /** @type {AbortController | undefined} */
  let guard;
  let blockedCount = 0;

  /** @param {number | null} index
   * @returns {Element} */
  const getPanel = (index) =>
    index === null ? (document.body ?? document.documentElement) : getCandidate(index).panel;

  /** Return the visible text of `control` if it has words, and otherwise the label that its attributes give.
   * @param {Element} control */
  function getLabel(control) {
    const text = control instanceof HTMLInputElement ? control.value : getText(control);
    if (/\p{L}{2}/u.test(text)) return text.trim();
    const label = control.getAttribute("aria-label") ?? control.getAttribute("title");
    return (label ?? control.querySelector("img")?.alt ?? text).trim();
  }

  /** Return "close", or autoconsent's class: "reject", "accept", "acknowledge", "settings" or "other".
   * @param {Element} control
   * @returns {string} */
  function classifyControl(control) {
    const label = getLabel(control);
    if (CLOSE_LABEL.test(label) || (!label && CLOSE_CLASS.test(control.getAttribute("class") ?? ""))) return "close";
    return heuristics.classifyButtonTextRegex(label);
  }

  /** Return the enabled, visible controls in `panel`, innermost only, without links to other pages.
   * @param {Element} panel
   * @returns {HTMLElement[]} */
  function findControls(panel) {
    /** @type {HTMLElement[]} */
    const controls = getSubtree(panel).filter((/** @type {Element} */ element) => {
      if (!(element instanceof HTMLElement) || element === panel || !element.matches(CONTROL)) return false;
      const isLink = element.matches("a[href]:not([href=''], [href^='#'], [href^='javascript:'], [role=button])");
      return !isLink && !element.matches(":disabled") && isVisible(element);
    });
    return controls.filter(
      (control) =>
        control.matches("button, a") || !controls.some((other) => other !== control && control.contains(other)),
    );
  }

  /** @param {Element} element */
  function isShown(element) {
    if (element.matches(":modal")) return true;
    return getSubtree(element).some((/** @type {Element} */ each) => {
      const { width, height } = getViewportBox(each);
      return width > 0 && height > 0 && isVisible(each);
    });
  }

  /** Wait up to `timeoutMs` until `element` is no longer shown, and return whether that happened.
   * @param {Element} element
   * @param {number} timeoutMs */
  async function waitUntilHidden(element, timeoutMs) {
    for (let pollCount = 0; pollCount * POLL_MS < timeoutMs; pollCount++) {
      cwac.page.finishAnimations([document]);
      if (!isShown(element)) return true;
      if (blockedCount) return false;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
    return !isShown(element);
  }

  cwac.dialogControls = {
    /** @param {number | null} index */
    readContent(index) {
      const panel = getPanel(index);
      /** @type {Element[]} */
      const elements = getSubtree(panel);
      const text = `${panel.getAttribute("aria-label") ?? ""} ${getText(panel)}`;
      const kinds = findControls(panel).map(classifyControl);
      const mentionsCookies = COOKIE_WORD.test(`${text} ${panel.getAttribute("id")} ${panel.getAttribute("class")}`);
      const hasRole = panel.matches(DIALOG);
      const hasChoice = kinds.includes("accept") || kinds.includes("reject");
      const hasConsentText =
        heuristics.hasHeuristicPatterns(text, "popup") || (mentionsCookies && (hasChoice || hasRole));
      const hasTextField = elements.some((element) => element.matches(TEXT_FIELD));
      return {
        kinds,
        mentionsCookies,
        isConsent: hasConsentText && !hasTextField && (hasRole || kinds.some((kind) => kind !== "other")),
        // Hidden text is included and digits are not, so that the viewport and a countdown do not change it.
        signature: elements
          .filter((element) => !element.matches("script, style"))
          .map((element) => element.localName + [...element.childNodes].map((node) => node.nodeValue ?? "").join(""))
          .join("")
          .replace(/[\d\s]+/g, ""),
      };
    },

    /** Cancel navigations to other URLs until `endGuard`. Unless `mayAccept`, cancel clicks that accept cookies too.
     * Unless `mayWrite`, cancel form submissions.
     * @param {{mayAccept: boolean, mayWrite: boolean}} permissions */
    beginGuard({ mayAccept, mayWrite }) {
      guard?.abort();
      guard = new AbortController();
      blockedCount = 0;
      const options = { capture: true, signal: guard.signal };
      const block = (/** @type {Event} */ event) => {
        event.preventDefault();
        event.stopImmediatePropagation();
        blockedCount++;
      };
      const blockAccept = (/** @type {Event} */ event) => {
        const target = event.composedPath()[0];
        const control = getAncestors(target).find((/** @type {Element} */ element) => element.matches(CONTROL));
        if (control && classifyControl(control) === "accept") block(event);
      };
      const blockSubmit = (/** @type {SubmitEvent} */ event) => {
        const method =
          event.submitter?.getAttribute("formmethod") ?? /** @type {Element} */ (event.target).getAttribute("method");
        if (method?.toLowerCase() !== "dialog") block(event);
      };
      const blockNavigation = (/** @type {NavigateEvent} */ event) => {
        const [from, to] = [location.href, event.destination.url].map((url) => url.replace(/#(?![/!]).*/, ""));
        if (from !== to) block(event);
      };
      if (!mayAccept) addEventListener("click", blockAccept, options);
      if (!mayWrite) addEventListener("submit", blockSubmit, options);
      if (window === top) navigation.addEventListener("navigate", blockNavigation, options);
    },
    endGuard: () => guard?.abort(),
    wasBlocked: () => blockedCount > 0,

    /** Click the first control of `kind`, and return whether it disappeared within `timeoutMs`.
     * @param {number | null} index
     * @param {string} kind
     * @param {number} timeoutMs */
    pressControl(index, kind, timeoutMs) {
      const control = findControls(getPanel(index)).find((each) => classifyControl(each) === kind);
      if (!control) return false;
      control.scrollIntoView({ block: "nearest", behavior: "instant" });
      control.click();
      return waitUntilHidden(control, timeoutMs);
    },

    /** @param {number} index
     * @param {number} timeoutMs */
    waitUntilClosed: (index, timeoutMs) => waitUntilHidden(getPanel(index), timeoutMs),
  };
})();
