// Blacks out chosen text for a screenshot. The DOM is not changed, so the page and its policies cannot tell.
(() => {
  const NAME = "cwac-secret";
  let found = [];
  let frames = [];
  let undo = [];

  function shownBy(element) {
    if (element.type === "password") return "";
    const chosen = element.selectedOptions?.[0]?.label;
    const generated = ["::before", "::after"].map((part) => getComputedStyle(element, part).content);
    const own = element.matches("input, textarea, img") ? [element.value, element.placeholder, element.alt] : [];
    return [chosen, ...own, ...generated.filter((content) => content.startsWith('"'))].filter(Boolean).join("\n");
  }

  function blackOut(element) {
    const black = { filter: "brightness(0)", backgroundColor: "#000" };
    const animation = element.animate([black, black], { duration: Infinity });
    undo.push(() => animation.cancel());
  }

  function highlight(nodes) {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`::highlight(${NAME}) { color: #000; background-color: #000; text-shadow: none }`);
    for (const root of new Set(nodes.map((node) => node.getRootNode()))) {
      root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
      undo.push(() => (root.adoptedStyleSheets = root.adoptedStyleSheets.filter((other) => other !== sheet)));
    }
    const whole = (node) =>
      new StaticRange({ startContainer: node, startOffset: 0, endContainer: node, endOffset: node.length });
    CSS.highlights.set(NAME, new Highlight(...nodes.map(whole)));
    undo.push(() => CSS.highlights.delete(NAME));
  }

  cwac.masking = {
    // Each piece of text that this document can draw, and how many frames it has.
    survey() {
      [found, frames] = [[], []];
      for (const element of cwac.page.roots().flatMap((root) => [...root.querySelectorAll("*")])) {
        if (element.matches("script, style, head *")) continue;
        if (element.matches("iframe, frame, object") && element.checkVisibility()) frames.push(element);
        found.push([element, shownBy(element)]);
        for (const node of [...element.childNodes, ...(element.shadowRoot?.childNodes ?? [])]) {
          if (node.nodeType === Node.TEXT_NODE) found.push([node, node.data.trim()]);
        }
      }
      found = found.filter(([, text]) => text);
      return { texts: found.map(([, text]) => text), frames: frames.length };
    },
    cover(indexes) {
      const nodes = indexes.map((index) => found[index][0]);
      nodes.filter((node) => node.nodeType === Node.ELEMENT_NODE).forEach(blackOut);
      highlight(nodes.filter((node) => node.nodeType === Node.TEXT_NODE));
    },
    frame: (index) => frames[index],
    coverFrame: (index) => blackOut(frames[index]),
    uncover: () => undo.splice(0).forEach((step) => step()),
  };
})();
