// To find what lies behind a text, axe first places every element of the page in a grid, which is most of its work.
// It then looks only at a few points. So it is shown just the elements at those points, and their ancestors.
(() => {
  const { createGrid, getComposedParent, getVisibleChildTextRects } = axe.commons.dom;
  const { parentOf } = cwac.elements;
  const middle = ({ left, top, width, height }) => ({ x: left + width / 2, y: top + height / 2 });
  const boxOf = (element) => axe.utils.getNodeFromTree(element)?.boundingClientRect ?? element.getBoundingClientRect();

  function withItsBlock(link) {
    const outer = getComposedParent(link);
    const isBlock = /^(block|list-item|table-cell)$/.test(getComputedStyle(link).display);
    return isBlock || !outer ? [link] : [link, ...withItsBlock(outer)];
  }

  // For each rule that looks at points of the grid: the elements behind whose text it looks, to judge one element.
  const SAMPLED = {
    "color-contrast": (element) => [element],
    "color-contrast-enhanced": (element) => [element],
    "link-in-text-block": withItsBlock,
  };

  function withAncestors(elements) {
    const all = new Set(elements);
    for (const element of all) {
      for (const outer of [parentOf(element), element.assignedSlot]) if (outer) all.add(outer);
    }
    return all;
  }

  // The middle of each line, and of each scrolling box around them.
  function pointsOf(sampled) {
    const scrolls = (element) => element === document.documentElement || axe.utils.getScroll(element);
    const boxes = [...sampled].flatMap((element) => getVisibleChildTextRects(element));
    return [...boxes, ...[...withAncestors(sampled)].filter(scrolls).map(boxOf)].map(middle).sort((a, b) => a.y - b.y);
  }

  // axe rounds a point and the edges down.
  function holdsAny(points, { left, right, top, bottom }) {
    let index = 0;
    for (let end = points.length; index < end; ) {
      const half = (index + end) >> 1;
      if (points[half].y < top - 1) index = half + 1;
      else end = half;
    }
    for (; points[index]?.y <= bottom; index++) if (points[index].x >= left - 1 && points[index].x <= right) return true;
    return false;
  }

  // axe's tree lacks slots, and what no slot shows. A whole grid gives each a node, without which later rules throw.
  function addMissingNodes(elements) {
    const { getNodeFromTree } = axe.utils;
    for (const element of elements) {
      if (!getNodeFromTree(element)) new axe.VirtualNode(element, getNodeFromTree(parentOf(element)));
    }
  }

  function buildGrid(sampled, elements) {
    const points = pointsOf(sampled);
    const shown = withAncestors([...sampled, ...elements.filter((element) => holdsAny(points, boxOf(element)))]);
    document.createTreeWalker = (root) => {
      const walk = [...root.querySelectorAll("*")].filter((element) => shown.has(element)).values();
      return { currentNode: root, nextNode: () => walk.next().value };
    };
    try {
      createGrid();
    } finally {
      delete document.createTreeWalker;
    }
  }

  let wanted = false;
  let prepared = true;
  let gathered = null; // Each rule's elements, in the run under way.
  const rules = axe._audit.rules.filter(({ id }) => id in SAMPLED);
  const { gatherAndMatchNodes } = Object.getPrototypeOf(rules[0]);

  function prepare(context, options) {
    const roots = cwac.page.roots();
    // The place of such a slot in the grid depends on the element before it. No sieve is used, so axe builds its own.
    if (cwac.hasBoxedSlot(roots)) return;
    const elements = roots.flatMap((root) => [...root.querySelectorAll("*")]);
    addMissingNodes(elements);
    if (!wanted) return;
    const ids = options.runOnly.values;
    // These two search the grid in other ways.
    if (ids.includes("target-size") || roots.some((root) => root.querySelector("dialog[open]"))) return;
    const running = rules.filter(({ id }) => ids.includes(id));
    gathered = new Map(running.map((rule) => [rule, gatherAndMatchNodes.call(rule, context, options)]));
    const sampledBy = (rule) => gathered.get(rule).flatMap((each) => SAMPLED[rule.id](each.actualNode));
    const sampled = new Set(running.flatMap(sampledBy));
    if (sampled.size) buildGrid(sampled, elements);
  }

  for (const rule of rules) {
    rule.gatherAndMatchNodes = (context, options) => {
      if (!prepared) {
        prepared = true;
        prepare(context, options);
      }
      return gathered?.get(rule) ?? gatherAndMatchNodes.call(rule, context, options);
    };
  }

  // `run` runs axe, and `ruleResults` finds the list in its answer. axe gives up on a point past the last element of
  // its grid, which a whole grid may reach, so a run with an error is made again with one.
  cwac.withThinGrid = async (run, ruleResults) => {
    const attempt = (thin) => {
      [wanted, prepared] = [thin, false];
      return run().finally(() => ([prepared, gathered] = [true, null]));
    };
    const answer = await attempt(true);
    return ruleResults(answer).some(({ error }) => error) ? attempt(false) : answer;
  };
})();
