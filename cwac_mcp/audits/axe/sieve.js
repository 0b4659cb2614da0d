// Keeps from each of axe's costly rules the elements that plainly pass it or are outside it. axe judges all the rest,
// so a sieve can save time and cannot add a finding. tests/audits/test_axe_sieve.py compares with stock axe.
(() => {
  const PLAIN_TEXT = new Set(["span", "code", "em", "strong", "b", "i", "small", "div", "p", "h2", "h3", "h4", "tt"]);
  // None of these has a role of its own whose children are presentational.
  const PLAIN = new Set([...PLAIN_TEXT, "a", "li", "ul", "ol", "dl", "dt", "dd", "td", "th", "tr", "pre", "section"]);

  const isElement = (vNode) => vNode.actualNode.nodeType === Node.ELEMENT_NODE;
  const lacks = (name) => (vNode) => !vNode.actualNode.hasAttribute(name);
  const lacksAria = (vNode) => !vNode.attrNames.some((name) => name.startsWith("aria-"));
  const lacksRole = lacks("role");
  const isBlock = (vNode) => /^(block|list-item|flex|grid|table(-.*)?)$/.test(vNode.getComputedStylePropertyValue("display"));
  const isPlain = (vNode, ...names) => names.includes(vNode?.actualNode.localName) && lacksRole(vNode);

  function hasPlainText(vNode) {
    if (!lacksRole(vNode) || !lacksAria(vNode) || !lacks("inert")(vNode)) return false;
    if (!vNode.actualNode.checkVisibility({ visibilityProperty: true })) return false;
    return vNode.children.some((child) =>
      isElement(child)
        ? PLAIN_TEXT.has(child.actualNode.localName) && hasPlainText(child)
        : /[\p{L}\p{N}]/u.test(child.actualNode.data) && getComputedStyle(vNode.actualNode).contentVisibility !== "hidden",
    );
  }

  function isUnderlinedInPlainText(vNode) {
    const style = getComputedStyle(vNode.actualNode);
    if (style.display !== "inline" || style.textDecorationLine !== "underline") return false;
    for (let outer = vNode.parent; outer; outer = outer.parent) {
      const { display, textDecorationLine } = getComputedStyle(outer.actualNode);
      if (textDecorationLine !== "none") return false;
      if (display === "block" || display === "list-item") return true;
    }
    return false;
  }

  // Whether an element holds text that is not in a link. A block inside it is a text of its own.
  const looseText = new WeakMap();
  function hasLooseText(vNode) {
    if (!isElement(vNode)) return /\S/.test(vNode.actualNode.data);
    if (vNode.actualNode instanceof HTMLAnchorElement && vNode.hasAttr("href") && lacksRole(vNode)) return false;
    if (!looseText.has(vNode)) {
      looseText.set(vNode, vNode.children.some((child) => hasLooseText(child) && !(isElement(child) && isBlock(child))));
    }
    return looseText.get(vNode);
  }

  // As in a menu or a list of contents. A link that is itself the block could hold one that has text around it.
  function isAmongLinksOnly(vNode) {
    let outer = vNode.parent;
    while (outer && !isBlock(outer)) outer = outer.parent;
    return Boolean(outer) && outer.actualNode.localName !== "a" && !hasLooseText(outer);
  }

  // A table with no spans, in which each header has a data cell next to it. axe's own test is quadratic in the rows.
  function hasPlainHeaders({ actualNode: table }) {
    const unusual = ":is(td, th):is([colspan], [rowspan], [role], [headers], [aria-colspan], [aria-rowspan])";
    if (table.querySelector(unusual)) return false;
    const grid = [...table.rows].map((row) => [...row.cells]);
    const isData = (cell) => cell?.localName === "td" && !cell.hasAttribute("scope");
    const headsRow = (y, x) => isData(grid[y][x + 1]) && !grid[y][x].scope.startsWith("col");
    const headsColumn = (y, x) => isData(grid[y + 1]?.[x]) && !grid[y][x].scope.startsWith("row");
    const headsRowHeaders = () =>
      grid.length > 1 &&
      !grid[0][0].scope.startsWith("row") &&
      grid[0].every((cell) => cell.localName === "th") &&
      grid.every((row) => row[0]?.localName === "th") &&
      headsRow(1, 0);
    const isPlainAt = (y, x) => headsRow(y, x) || headsColumn(y, x) || (x + y === 0 && headsRowHeaders());
    return grid.every((row, y) => row.every((cell, x) => cell.localName === "td" || isPlainAt(y, x)));
  }

  // A test that is built once for each of axe's runs.
  function forEachRun(build) {
    let tree, test;
    return (vNode) => {
      if (tree !== axe._tree) [tree, test] = [axe._tree, build()];
      return test(vNode);
    };
  }

  // axe's tree leaves slots out, so the sieves cannot see one that is styled as a box. axe's rules sometimes do.
  const hasBox = (slot) => !["contents", "none", ""].includes(getComputedStyle(slot).display);
  cwac.hasBoxedSlot = (roots) => roots.some((root) => [...root.querySelectorAll("slot")].some(hasBox));
  const unlessBoxedSlot = (build) => forEachRun(() => (cwac.hasBoxedSlot(cwac.page.roots()) ? () => false : build()));

  // The elements that each contrast rule's sieve kept from axe's last run. Stock axe may leave these for review.
  cwac.provedContrast = {};
  const contrastSieve = (id, ...ratios) =>
    unlessBoxedSlot(() => {
      const [test, proved] = [cwac.plainContrast(...ratios), (cwac.provedContrast[id] = new Set())];
      return (vNode) => test(vNode) && Boolean(proved.add(vNode.actualNode));
    });

  const SIEVES = {
    "aria-allowed-attr": lacksAria,
    "aria-conditional-attr": lacksAria,
    "aria-prohibited-attr": lacksAria,
    "aria-valid-attr": lacksAria,
    "aria-valid-attr-value": lacksAria,
    "label-content-name-mismatch": lacksAria,
    "autocomplete-valid": lacks("autocomplete"),
    "avoid-inline-spacing": (vNode) => !vNode.attr("style").includes("!"),
    "nested-interactive": (vNode) => lacksRole(vNode) && PLAIN.has(vNode.actualNode.localName),
    "link-name": hasPlainText,
    "link-in-text-block": unlessBoxedSlot(() => (vNode) => isUnderlinedInPlainText(vNode) || isAmongLinksOnly(vNode)),
    listitem: (vNode) => isPlain(vNode.parent, "ul", "ol"),
    dlitem: (vNode) => isPlain(vNode.parent, "dl") && vNode.actualNode.parentNode === vNode.parent.actualNode,
    list: (vNode) => vNode.children.every((child) => (isElement(child) ? isPlain(child, "li") : !child.actualNode.data.trim())),
    "th-has-data-cells": hasPlainHeaders,
    "scrollable-region-focusable": (vNode) => !/auto|scroll/.test(getComputedStyle(vNode.actualNode).overflow),
    "color-contrast": contrastSieve("color-contrast", 4.5, 3),
    "color-contrast-enhanced": contrastSieve("color-contrast-enhanced", 7, 4.5),
  };

  const rules = axe._audit.rules.filter(({ id }) => id in SIEVES);
  axe.configure({
    rules: rules.map(({ id, matches, excludeHidden }) => ({
      id,
      excludeHidden: false, // Tested below instead, for the few elements that are left.
      matches(node, vNode, context) {
        // A custom element can have a role and ARIA states with no attribute to show for them. In a form, a field's
        // name hides the property of the same name.
        const opaque = (node instanceof HTMLFormElement || node.localName.includes("-")) && !id.startsWith("color-");
        if (!opaque && SIEVES[id](vNode)) return false;
        return (!excludeHidden || axe.commons.dom.isVisibleToScreenReaders(vNode)) && matches(node, vNode, context);
      },
    })),
  });

  // The rules among `ids` that have an element to look at. A selector cannot be tried across shadow roots.
  cwac.rulesWithWork = (ids) => {
    if (cwac.page.roots().length > 1) return ids;
    const selectors = new Map(axe._audit.rules.map((rule) => [rule.id, rule.selector]));
    const busy = ids.filter((id) => document.querySelector(selectors.get(id)));
    return busy.length ? busy : ids;
  };
})();
