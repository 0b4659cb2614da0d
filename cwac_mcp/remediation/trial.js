// Puts one patch on the page at a time, and takes it off again.
(() => {
  const { Patch, Refusal, morph, stretches, finishTransitions } = cwac.patches;
  const { locate, withAxeTree } = cwac.elements;
  const CONTEXT_LENGTH = 1500; // Far more than is shown: secrets are removed first, and a cut could split one.

  // An element's number lasts while its path changes, and passes to an element that replaces it.
  const numbers = (cwac.elementNumbers ??= { of: new WeakMap(), next: 0 });
  function numberOf(element) {
    if (!numbers.of.has(element)) numbers.of.set(element, numbers.next++);
    return numbers.of.get(element);
  }

  let current = null;

  function ownPatch({ markup, css }) {
    return {
      summary: "",
      apply(patch, element) {
        if (css && !patch.addCss(element, css).cssRules.length)
          throw new Refusal("the css holds no rule. Write it as selector { property: value }");
        if (markup) morph(patch, element, markup);
      },
    };
  }

  function apply(request, index) {
    const { element } = locate(request.target);
    if (!element) return { refused: "the element left the page during the trials", last: true };
    const own = Boolean(request.markup || request.css);
    const scope = own ? document.documentElement : (element.parentElement ?? element);
    const patch = new Patch();
    current = { patch, element, stretches: [] };
    try {
      let plans, before;
      withAxeTree(() => {
        plans = own ? [ownPatch(request)] : cwac.fixers.plansFor({ ...request, element });
        before = plans[index] && cwac.census.take(scope, element, request);
        plans[index]?.apply(patch, element);
      });
      const plan = plans[index];
      if (!plan) return null;
      finishTransitions();
      for (const [old, heir] of patch.heirs) numbers.of.set(heir, numberOf(old));
      current.stretches = stretches(patch, element);
      const heir = patch.heirOf(element);
      const after = withAxeTree(() => cwac.census.take(patch.heirOf(scope), heir, request));
      const refused = cwac.census.loss(before, after, request.rule, heir);
      const { summary, needs = null, newColour = null } = plan;
      const cssOnly = !current.stretches.length;
      return {
        summary,
        needs,
        newColour,
        refused,
        cssOnly,
        css: patch.css.join("\n"),
        last: index + 1 >= plans.length,
      };
    } catch (error) {
      if (error instanceof Refusal) return { refused: error.message, last: own };
      if (error instanceof DOMException)
        return { refused: "the browser cannot build that markup or selector here", last: own };
      throw error;
    }
  }

  function undo() {
    if (!current) return { changes: [], held: false };
    const { patch, element, stretches } = current;
    current = null;
    const held =
      patch.heirOf(element).isConnected || patch.childrenBefore.has(document.head) || element.matches("meta");
    patch.undo();
    return { held, changes: stretches.map(({ before, after }) => ({ replaces: before(), html: after })) };
  }

  function context(target) {
    const { element } = locate(target);
    const textOf = (range) => {
      const parts = [];
      const walker = document.createTreeWalker(range.commonAncestorContainer, NodeFilter.SHOW_TEXT);
      for (let node; (node = walker.nextNode());) {
        if (range.intersectsNode(node) && !element.contains(node) && node.parentElement?.checkVisibility())
          parts.push(node.data);
      }
      return parts.join(" ").replace(/\s+/g, " ").trim();
    };
    const root = element.getRootNode();
    const [before, after] = [new Range(), new Range()];
    for (const range of [before, after]) range.selectNodeContents(root.body ?? root);
    before.setEndBefore(element);
    after.setStartAfter(element);
    const precedes = (other) => other.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;
    return {
      pageTitle: document.title,
      heading: [...root.querySelectorAll("h1, h2, h3, h4, h5, h6")].findLast(precedes)?.innerText ?? "",
      textBefore: textOf(before).slice(-CONTEXT_LENGTH),
      ownText: ((element.matches("html") ? document.body : element)?.innerText ?? "").slice(0, CONTEXT_LENGTH),
      textAfter: textOf(after).slice(0, CONTEXT_LENGTH),
      linksTo: element.closest("a[href], area[href]")?.getAttribute("href").slice(0, CONTEXT_LENGTH) ?? "",
    };
  }

  cwac.trial = {
    apply,
    undo,
    context,
    // For each target: its element's number, or its frame's with the rest of the target.
    identify: (targets) =>
      targets.map((target) => {
        const { element, rest } = locate(target);
        return element ? [numberOf(element), rest] : [target, ""];
      }),
  };
})();
