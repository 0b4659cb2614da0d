// Naming an element for a finding, and finding it again by that name. Every audit describes elements this way.
(() => {
  const STEP = " >> ";
  const CONTEXT_DEPTH = 4;
  // In a form, a field's name hides the property of the same name, and booking forms have a field named "children".
  const rootOf = (element) => Node.prototype.getRootNode.call(element);
  const hostOf = (element) => rootOf(element).host;
  const outerOf = (element) => Reflect.get(Node.prototype, "parentElement", element);
  function* childrenOf(node) {
    for (let child = node?.firstElementChild; child; child = child.nextElementSibling) yield child;
  }
  const parentOf = (element) => outerOf(element) ?? hostOf(element);

  // Gives the same text as axe's XPath, without counting the same siblings again for each finding.
  function pathFinder() {
    const paths = new Map();
    const positions = new Map();
    function position(element) {
      if (!positions.has(element)) {
        const counts = new Map();
        for (const sibling of element.parentNode ? childrenOf(element.parentNode) : [element]) {
          counts.set(sibling.nodeName, (counts.get(sibling.nodeName) ?? 0) + 1);
          positions.set(sibling, counts.get(sibling.nodeName));
        }
      }
      return positions.get(element);
    }
    function build(element) {
      const name = element.nodeName.toLowerCase();
      const id = element.getAttribute("id");
      const root = rootOf(element);
      const before = root.host ? path(root.host) + STEP : "";
      if (id && root.querySelectorAll(`#${CSS.escape(id)}`).length === 1) return `${before}//${name}[@id='${id}']`;
      const step = position(element) > 1 ? `/${name}[${position(element)}]` : `/${name}`;
      return (outerOf(element) ? path(outerOf(element)) : before) + step;
    }
    function path(element) {
      if (!paths.has(element)) paths.set(element, build(element));
      return paths.get(element);
    }
    return path;
  }

  function label(element) {
    const id = element.getAttribute("id");
    const classes = [...element.classList].slice(0, 4).map((name) => `.${name.slice(0, 60)}`);
    return element.localName + (id ? `#${id.slice(0, 60)}` : "") + classes.join("");
  }

  function context(element) {
    const labels = [];
    for (let up = parentOf(element); up && labels.length < CONTEXT_DEPTH; up = parentOf(up)) labels.unshift(label(up));
    return labels.join(" > ");
  }

  function within(element, selector) {
    for (let inner = element; inner; inner = hostOf(inner)) if (inner.closest(selector)) return true;
    return false;
  }

  // Runs `work` with axe's tree in place, which axe.commons and axe's selectors need.
  function withAxeTree(work) {
    if (axe._tree) return work();
    axe.setup();
    try {
      return work();
    } finally {
      axe.teardown();
    }
  }

  // `options` is AuditOptions as JSON. Each result has the fields of Element in model.py.
  function describe(elements, options) {
    const path = pathFinder();
    const one = (element) => ({
      target: path(element),
      html: axe.utils.getElementSource(element),
      context: context(element),
      selector: options.css_selectors ? [axe.utils.getSelector(element)].flat().join(STEP) : "",
      ignored_by: options.ignore.flatMap(({ selector }, index) => (selector && within(element, selector) ? [index] : [])),
      in_scope: !options.selector || within(element, options.selector),
    });
    return options.css_selectors && elements.length ? withAxeTree(() => elements.map(one)) : elements.map(one);
  }

  function follow(root, path) {
    const [start = "", , id] = /^\/\/([^[]+)\[@id='(.*)'\]/s.exec(path) ?? [];
    let node = start ? root.getElementById(id) : root;
    for (const [, name, position = 1] of path.slice(start.length).matchAll(/\/([^/[]+)(?:\[(\d+)\])?/g)) {
      node = [...childrenOf(node)].filter((child) => child.nodeName.toLowerCase() === name)[position - 1];
    }
    return node ?? null;
  }

  // Follows a target as far as this document goes. `rest` is what lies inside `element`, if that is a frame.
  function locate(target) {
    const parts = target.split(STEP);
    let element = follow(document, parts.shift());
    while (element?.shadowRoot && parts.length) element = follow(element.shadowRoot, parts.shift());
    return { element, rest: parts.join(STEP) };
  }

  cwac.elements = { describe, locate, parentOf, withAxeTree, restOf: (target) => locate(target).rest };
})();
