// Gives an element the caller's markup by changing only what differs, so that what stays keeps its state and listeners.
// The markup comes as a tree, parsed outside the page: { tag, namespace, attributes, children }, or a string of text.
(() => {
  const { Refusal, ELIDED } = cwac.patches;
  const REDACTED = "[redacted]";
  const ACTIVE_TAGS = /^(script|iframe|frame|object|embed|base|link|animate|set)$/;
  const ACTIVE_ATTRIBUTES = /^(src|srcdoc|data|href|xlink:href|rel|type|sandbox|allow|attributename|to|values|from)$/i;
  const GESTURES = /^on(click|key(down|up|press)|change|input|submit)$/;

  const isText = (spec) => typeof spec === "string";
  const descendants = (specs) =>
    specs.filter((spec) => !isText(spec)).flatMap((spec) => [spec, ...descendants(spec.children)]);

  // What the caller saw of a value may have been cut short or redacted.
  function standsFor(given, real) {
    if (real === null) return false;
    return given === real || given.includes(REDACTED) || (given.endsWith("...") && real.startsWith(given.slice(0, -3)));
  }

  function likeness(spec, element) {
    if (spec.tag !== element.localName) return 0;
    return (
      1 + Object.entries(spec.attributes).filter(([name, value]) => standsFor(value, element.getAttribute(name))).length
    );
  }

  const best = (items, score) => items.reduce((top, item) => (score(item) > (top ? score(top) : 0) ? item : top), null);

  function refuseScript(spec, name, value, handlers) {
    const runs =
      (name.startsWith("on") && !(GESTURES.test(name) && handlers.has(value))) ||
      /^javascript:/i.test(value.replace(/[\0- ]/g, "")) ||
      (ACTIVE_TAGS.test(spec.tag) && ACTIVE_ATTRIBUTES.test(name)) ||
      (spec.tag === "meta" && /refresh|security/i.test(spec.attributes["http-equiv"] ?? ""));
    if (runs)
      throw new Refusal(`its ${name} on <${spec.tag}> could run a script or load a document, and trials do neither`);
  }

  class Morph {
    constructor(patch, element, specs) {
      this.patch = patch;
      this.element = element;
      const all = [element, ...element.querySelectorAll("*")];
      // The page's own click handler may move to a new element, as when a <div> becomes a <button>.
      const handlersOf = (e) => [...e.attributes].filter(({ name }) => GESTURES.test(name)).map(({ value }) => value);
      this.handlers = new Set(all.flatMap(handlersOf));
      this.heir = best(descendants(specs), (spec) => likeness(spec, element)) ?? descendants(specs)[0];
    }

    // Puts `specs` in `parent` ahead of `before`. `spare` are old nodes that may be used again; it loses those that are.
    fill(specs, parent, before, spare) {
      const take = (node) => node && spare.splice(spare.indexOf(node), 1)[0];
      const nodes = specs.map((spec) => {
        if (isText(spec)) {
          const same = spare.find((node) => node.nodeType === Node.TEXT_NODE && standsFor(spec, node.data));
          return take(same) ?? document.createTextNode(spec);
        }
        if (spec === this.heir) return likeness(spec, this.element) ? this.element : this.create(spec);
        return take(best(spare, (node) => likeness(spec, node))) ?? this.create(spec);
      });
      for (const node of nodes.toReversed()) {
        if (node.parentNode !== parent || node.nextSibling !== before) this.patch.put(node, parent, before);
        before = node;
      }
      specs.forEach((spec, index) => isText(spec) || this.update(spec, nodes[index], spare));
    }

    create(spec) {
      if (ACTIVE_TAGS.test(spec.tag))
        throw new Refusal(`it adds a <${spec.tag}>, and trials run no script and load no document`);
      return this.patch.make(spec.tag, {}, "", spec.namespace);
    }

    setAttributes(spec, node) {
      for (const name of node.getAttributeNames()) {
        if (name in spec.attributes || "..." in spec.attributes) continue; // axe ends a very long tag with dots.
        if (name === "sandbox") refuseScript(spec, name, "", this.handlers);
        this.patch.set(node, name, null);
      }
      for (const [name, value] of Object.entries(spec.attributes)) {
        if (name === "..." || standsFor(value, node.getAttribute(name))) continue;
        refuseScript(spec, name, value, this.handlers);
        this.patch.set(node, name, value);
      }
    }

    update(spec, node, outerSpare) {
      this.setAttributes(spec, node);
      const isHeir = spec === this.heir;
      if (isHeir && node !== this.element) this.patch.heirs.set(this.element, node);
      if (!isHeir && this.patch.made.has(node)) return this.fill(spec.children, node, null, outerSpare);
      const old = [...(isHeir ? this.element : node).childNodes];
      if (spec.open || spec.tag === "script" || (spec.children.length === 1 && spec.children[0] === ELIDED)) {
        if (node !== this.element && isHeir) old.forEach((child) => this.patch.put(child, node));
        return;
      }
      this.fill(spec.children, node, null, old);
      old.forEach((child) => this.patch.remove(child));
    }
  }

  cwac.patches.GESTURES = GESTURES;
  cwac.patches.morph = (patch, element, specs) => {
    const morph = new Morph(patch, element, specs);
    if (element === document.documentElement && morph.heir?.tag !== "html") {
      // Markup for the page as a whole, such as a <title>, is added to it.
      morph.heir = null;
      const inHead = descendants(specs).every(({ tag }) => /^(title|meta|style)$/.test(tag));
      const parent = inHead ? document.head : document.body;
      return morph.fill(specs, parent, parent.firstChild, []);
    }
    if (element === document.documentElement) return morph.update(morph.heir, element, []);
    morph.fill(specs, element.parentNode, element.nextSibling, []);
    if (!morph.heir || patch.heirs.has(element)) patch.remove(element);
  };
})();
