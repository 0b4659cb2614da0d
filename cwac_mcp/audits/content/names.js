// An element's accessible name, for the common cases. axe's full computation needs its tree, which costs far more.
(() => {
  const { childrenOf, tidy } = cwac.evidence;

  function contentOf(node, hiddenToo = false) {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || /^(script|style|select|textarea)$/.test(node.localName)) return "";
    const display = getComputedStyle(node).display;
    if (!hiddenToo && (node.ariaHidden === "true" || display === "none") && node.localName !== "title") return "";
    const own = tidy(node.ariaLabel) || node.getAttribute("alt");
    const text = own || [...childrenOf(node)].map((child) => contentOf(child, hiddenToo)).join("");
    return display === "inline" && !own && node.localName !== "br" ? text : ` ${text} `;
  }

  const joined = (elements) => tidy([...(elements ?? [])].map((one) => contentOf(one, !one.checkVisibility())).join(" "));
  const fromAria = (element) => joined(element.ariaLabelledByElements) || tidy(element.ariaLabel);

  function nameOf(element) {
    const content = () => (element.matches("a, button, [role~=link], [role~=button]") ? contentOf(element) : "");
    const own = () => element.getAttribute("alt") || (element.matches("[type=submit], [type=button]") && element.value);
    return fromAria(element) || tidy(content() || own() || "") || tidy(element.getAttribute("title"));
  }

  // What a sighted person reads there.
  function visibleText(element) {
    const parts = [];
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (parts.length < 20 && walker.nextNode()) {
      const { data, parentElement } = walker.currentNode;
      if (data.trim() && !parentElement.closest("select, textarea") && cwac.geometry.shown(parentElement)) parts.push(data);
    }
    return tidy(parts.join(" "));
  }

  cwac.names = { of: nameOf, fromAria, joined, visibleText };
})();
