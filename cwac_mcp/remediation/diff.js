// A patch as markup: each stretch of the page that it changes, to be read once with the patch on and once with it off.
(() => {
  const WHOLE = 300; // As in axe: of a longer element, only the opening tag is shown.
  const WHOLE_WITH_NEW_CHILDREN = 900;
  const NEARBY_NODES = 3;
  const ELIDED = "…";

  const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
  const closingTag = (element) => `</${element.localName}>`;
  const inert = document.implementation.createHTMLDocument(""); // A copy made here loads and runs nothing.
  const openingTag = (element) =>
    inert.importNode(element).outerHTML.replace(new RegExp(`${closingTag(element)}$`), "");

  function source(node, changed) {
    if (!isElement(node)) {
      const holder = inert.createElement("div");
      holder.append(inert.importNode(node));
      return holder.innerHTML;
    }
    if (node.outerHTML.length <= WHOLE || !node.firstChild) return node.outerHTML;
    const opened = changed.some((other) => node.contains(other));
    const inner = opened ? [...node.childNodes].map((child) => source(child, changed)).join("") : ELIDED;
    return openingTag(node) + inner + closingTag(node);
  }

  // The children that differ, and the element too if it is beside them.
  function differing(before, after, element) {
    let [head, tail] = [0, 0];
    const shortest = Math.min(before.length, after.length);
    while (head < shortest && before[head] === after[head]) head++;
    while (tail < shortest - head && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
    const place = before.indexOf(element);
    if (place >= 0 && place >= head - NEARBY_NODES && place < before.length - tail + NEARBY_NODES) {
      [head, tail] = [Math.min(head, place), Math.min(tail, before.length - 1 - place)];
    }
    // Something that was only added is placed by what comes before it.
    while (head > 0 && !before.slice(head, before.length - tail).some((n) => isElement(n) || n.data.trim())) head--;
    return [before.slice(head, before.length - tail), after.slice(head, after.length - tail), head === 0];
  }

  // Call it with the patch on. Each stretch has `after`, and `before()` to call when the patch is off.
  cwac.patches.stretches = (patch, element) => {
    const changed = [...patch.childrenBefore.keys(), ...patch.retagged, ...patch.made];
    const text = (nodes) => nodes.map((node) => source(node, changed)).join("");
    const found = [];
    const add = (before, after, opening) => {
      const start = () => (opening ? openingTag(opening) : "");
      found.push({
        nodes: after,
        own: before.includes(element) || opening === element,
        after: start() + text(after),
        before: () => start() + text(before),
      });
    };
    const isOriginal = (node) => node.isConnected && !patch.made.has(node);
    const isShown = (node) => found.some(({ nodes }) => nodes.some((shown) => shown.contains(node)));
    const outerFirst = (a, b) => (a.compareDocumentPosition(b) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1);

    for (const parent of [...patch.childrenBefore.keys()].filter(isOriginal).sort(outerFirst)) {
      if (isShown(parent)) continue;
      const small = element.contains(parent) && element.outerHTML.length <= WHOLE_WITH_NEW_CHILDREN;
      const [before, after, atStart] = differing(patch.childrenBefore.get(parent), [...parent.childNodes], element);
      if (small && element !== document.documentElement) add([element], [element]);
      else if (!before.some(isElement) && parent.outerHTML?.length <= WHOLE && !parent.matches("head"))
        add([parent], [parent]);
      else add(before, after, atStart && !before.some(isElement) && isElement(parent) ? parent : null);
    }
    for (const node of [...patch.retagged].filter(isOriginal).sort(outerFirst)) {
      const outer = element.contains(node) && element.outerHTML.length <= WHOLE ? element : node;
      if (isShown(outer)) continue;
      if (outer.outerHTML.length <= WHOLE && outer !== document.documentElement) add([outer], [outer]);
      else add([], [], outer);
    }
    return found.sort((a, b) => b.own - a.own);
  };
  cwac.patches.ELIDED = ELIDED;
})();
