// The page around a dialog: what lies inside and outside it, and how to uncover the page without answering the dialog.
(() => {
  const { contains, getAncestors, getChildNodes, getSubtree, getText, getViewportBox, isVisible } = cwac.dialogDom;
  const { findBareCovers, getCandidate, isMainHidden } = cwac.dialogProbe;

  /** @param {Element} element
   * @param {string} name
   * @param {string} value */
  const forceStyle = (element, name, value) =>
    /** @type {HTMLElement} */ (element).style.setProperty(name, value, "important");

  /** Return the rendered siblings of `panel` and of its ancestors, which are what a modal disables.
   * @param {Element} panel
   * @returns {Element[]} */
  function findBackground(panel) {
    const ancestors = getAncestors(panel);
    return [...ancestors.slice(1), document.body].flatMap(getChildNodes).filter((node) => {
      if (!(node instanceof Element) || ancestors.includes(node) || !isVisible(node)) return false;
      const { width } = getViewportBox(node);
      return width > 0 && (node.matches(":has(a, button, img, input), a, button, img, input") || getText(node) !== "");
    });
  }

  /** Undo what a modal does to the page behind `panel`: inert, aria-hidden, blur and scroll locks.
   * @param {Element} panel */
  function enableBackground(panel) {
    const main = document.querySelector("main, [role=main]");
    for (const element of [...findBackground(panel), ...getAncestors(main)]) {
      element.removeAttribute("inert");
      if (element.getAttribute("aria-hidden") === "true") element.removeAttribute("aria-hidden");
      if (getComputedStyle(element).filter !== "none") forceStyle(element, "filter", "none");
    }
    for (const element of [document.documentElement, document.body]) {
      const { overflowY, pointerEvents, position } = getComputedStyle(element);
      if (/hidden|clip/.test(overflowY)) forceStyle(element, "overflow", "visible");
      if (pointerEvents === "none") forceStyle(element, "pointer-events", "auto");
      if (position === "fixed") forceStyle(element, "position", "static");
    }
  }

  cwac.dialogPage = {
    /** Hide candidate `index` and its backdrops.
     * @param {number} index */
    hideDialog(index) {
      const { panel, backdrops, isModal, isBlocking } = getCandidate(index);
      if (panel instanceof HTMLDialogElement) {
        // The page's listener would take the event for an answer.
        panel
          .getRootNode()
          .addEventListener("close", (event) => event.stopImmediatePropagation(), { capture: true, once: true });
        panel.close();
      }
      for (const element of [panel, ...backdrops]) forceStyle(element, "display", "none");
      if (!isModal && !isBlocking) return;
      for (const cover of findBareCovers()) forceStyle(cover, "display", "none");
      enableBackground(panel);
    },

    /** Return whether the page shows no content of its own. */
    isPageHidden: () =>
      isMainHidden() ||
      !isVisible(document.body) ||
      !(
        getText(document.body) ||
        [...document.querySelectorAll("img, input, button, iframe, canvas, svg")].some(isVisible)
      ),

    /** Return whether `selector` matches elements, and only inside candidate `index`.
     * @param {number} index
     * @param {string} selector */
    holdsSelector(index, selector) {
      const matches = [...document.querySelectorAll(selector)];
      const { panel } = getCandidate(index);
      return (
        matches.length > 0 && matches.every((match) => contains(panel, match) || match === panel.getRootNode().host)
      );
    },

    /** Return the target of every element of candidate `index`.
     * @param {number} index */
    getTargets: (index) =>
      cwac.elements
        .describe(getSubtree(getCandidate(index).panel), { ignore: [] })
        .map((/** @type {{target: string}} */ element) => element.target),

    /** Return whether `target` names an element of candidate `index`, or no element.
     * @param {number} index
     * @param {string} target */
    mayContain(index, target) {
      const { element } = cwac.elements.locate(target);
      return !element || contains(getCandidate(index).panel, element);
    },
  };
})();
