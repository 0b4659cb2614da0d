// Reads and replaces the Web Storage of the document's origin.
cwac.storage = {
  /** Empties the document, so that its unload handlers cannot write again, and then the storage of the tab. */
  clearTab() {
    cwac.page.clear();
    cwac.storage.replace({ sessionStorage: {} });
  },

  /** Returns the origin and its storage areas. The origin is null for a document that has no storage. */
  read() {
    /** @param {Storage} storage */
    const readItems = (storage) =>
      Object.fromEntries(
        Array.from({ length: storage.length }, (_, index) => {
          const name = storage.key(index) ?? "";
          return [name, storage.getItem(name)];
        }),
      );
    try {
      return [origin, { localStorage: readItems(localStorage), sessionStorage: readItems(sessionStorage) }];
    } catch {
      return [null, {}];
    }
  },

  /**
   * Replaces the items of each storage area in `areas`, and clears the window's name, which outlasts navigations too.
   * @param {Partial<Record<"localStorage" | "sessionStorage", Record<string, string>>>} areas
   */
  replace(areas) {
    window.name = "";
    for (const [area, items] of Object.entries(areas)) {
      let storage;
      try {
        storage = area === "localStorage" ? localStorage : sessionStorage;
      } catch {
        return; // An error page or a sandboxed document.
      }
      storage.clear();
      for (const [name, value] of Object.entries(items)) storage.setItem(name, value);
    }
  },
};
