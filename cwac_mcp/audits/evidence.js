// Captured evidence names an element by number. Only those that end up in a finding are described.
(() => {
  const elements = [];
  const numbers = new Map();
  function refer(element) {
    if (!numbers.has(element)) numbers.set(element, elements.push(element) - 1);
    return numbers.get(element);
  }

  // As rendered: through shadow roots and slots, and without what a closed <details> holds back.
  function childrenOf(element) {
    if (element.shadowRoot) return element.shadowRoot.childNodes;
    if (element.localName === "details" && !element.open) return element.querySelectorAll(":scope > summary");
    const assigned = element.localName === "slot" ? element.assignedNodes?.() : null;
    return assigned?.length ? assigned : element.childNodes;
  }

  const { all, closest, shown } = cwac.geometry;
  const exposed = (element) =>
    element.checkVisibility({ visibilityProperty: true }) && !closest(element, "[aria-hidden=true i], [inert]");

  // For a question about an ancestor that many elements share, which would otherwise take quadratic time.
  function remembered(ask) {
    const answers = new Map();
    return (element) => (answers.has(element) ? answers : answers.set(element, ask(element))).get(element);
  }

  cwac.evidence = {
    remembered,
    refer,
    childrenOf,
    exposed,
    tidy: (text) => (text ?? "").replace(/\s+/g, " ").trim(),
    elementOf: (number) => elements[number],
    describe: (wanted, options) => cwac.elements.describe(wanted.map((number) => elements[number]), options),
    survey: () => ({
      url: location.href,
      empty: !document.body?.firstChild,
      frames: all("iframe, frame")
        .filter((frame) => exposed(frame) && shown(frame))
        .map((frame) => ({ ref: refer(frame), expected: frame.hasAttribute("src") && frame.src !== "about:blank" })),
    }),
  };
})();
