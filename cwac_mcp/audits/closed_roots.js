// Makes closed shadow roots look open to the scripts of the isolated world. The page's own view does not change.
(() => {
  /** @type {number | null} The element count at the last search, or null if the next call must search. */
  let searchedElementCount = null;

  // Returns whether the document may have a closed root that is not exposed yet. The caller then searches for them.
  function needsSearch() {
    /** @type {Element[]} */
    const hosts = cwac.page.closedHosts();
    const previousCount = searchedElementCount;
    searchedElementCount = document.getElementsByTagName("*").length;
    return previousCount !== searchedElementCount || hosts.some((host) => !host.shadowRoot);
  }

  /** @param {ShadowRoot[]} roots */
  function exposeRoots(roots) {
    for (const root of roots) {
      Object.defineProperty(root.host, "shadowRoot", { value: root, configurable: true });
      const findSlot = (/** @type {Node} */ node) =>
        [...root.querySelectorAll("slot")].find((slot) => slot.assignedNodes().includes(node)) ?? null;
      for (const child of root.host.childNodes) {
        Object.defineProperty(child, "assignedSlot", { get: () => findSlot(child), configurable: true });
      }
      cwac.guardForms(root.querySelectorAll("form"));
    }
  }

  function resetSearch() {
    searchedElementCount = null;
  }

  cwac.closedRoots = { needsSearch, exposeRoots, resetSearch };
})();
