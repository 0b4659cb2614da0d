// A set of changes to a document that can be taken back in place: the same nodes, with their listeners and state.
(() => {
  // Setting one of these again, even to the same value, reloads or resets something.
  const LIVE_ATTRIBUTES =
    /^(src|srcdoc|srcset|data|type|value|checked|selected|open|content|href|style|slot|name|on.*)$/;

  class Refusal extends Error {}

  // The DOM would take these, but in a source file the parser would move them elsewhere.
  function refuseUnwritable(tag, parent) {
    const inTable = parent.matches?.("table, thead, tbody, tfoot, tr, select") && !/^(td|th|caption)$/.test(tag);
    const inParagraph = parent.closest?.("p") && !/^(span|label|button)$/.test(tag);
    if (inTable || inParagraph) throw new Refusal(`HTML does not allow a <${tag}> there`);
  }

  // moveBefore keeps frames loaded, and focus and animations as they are.
  function move(node, parent, before) {
    const keepsState = parent.moveBefore && node.isConnected && parent.isConnected;
    parent[keepsState ? "moveBefore" : "insertBefore"](node, before?.parentNode === parent ? before : null);
  }

  function write(element, name, value) {
    const styled = name === "style" && element.style.length > 0;
    if (value === null) return element.removeAttribute(name);
    element.setAttribute(name, value);
    if (styled && !element.style.length) element.style.cssText = value; // The page's policy allows only this way.
  }

  function restoreOrder(element, names) {
    const now = element.getAttributeNames();
    const moved = names.slice(names.findIndex((name, index) => name !== now[index]));
    if (`${names}` === `${now}` || moved.slice(1).some((name) => LIVE_ATTRIBUTES.test(name))) return;
    for (const name of moved.slice(1)) {
      const attribute = element.getAttributeNode(name);
      if (attribute) element.setAttributeNode(element.removeAttributeNode(attribute));
    }
  }

  // A colour that is still on its way to the new value would be judged as the old one.
  function finishTransitions() {
    for (const root of cwac.page.roots()) {
      for (const animation of root.getAnimations()) if (animation instanceof CSSTransition) animation.finish();
    }
  }

  function focused(root = document) {
    const element = root.activeElement;
    return element?.shadowRoot?.activeElement ? focused(element.shadowRoot) : element;
  }

  class Patch {
    retagged = new Set(); // Elements whose attributes changed.
    childrenBefore = new Map(); // Each parent whose children changed, with those that it had.
    made = new Set();
    heirs = new Map(); // An element that was replaced, to what replaced it.
    css = [];
    #undo = [];
    #focus = focused();
    #scroll = [scrollX, scrollY];

    heirOf = (element) => this.heirs.get(element) ?? element;

    // A null value removes the attribute.
    set(element, name, value) {
      const [old, names] = [element.getAttribute(name), element.getAttributeNames()];
      if (old === value) return;
      const { value: typed, checked } = element;
      write(element, name, value);
      this.retagged.add(element);
      this.#undo.push(() => {
        write(element, name, old);
        restoreOrder(element, names);
        if (!element.matches("input:not([type=file])")) return;
        if (element.value !== typed) element.value = typed;
        if (element.checked !== checked) element.checked = checked;
      });
    }

    setAll(element, attributes) {
      for (const [name, value] of Object.entries(attributes)) this.set(element, name, value);
    }

    make(tag, attributes = {}, text = "", namespace = "http://www.w3.org/1999/xhtml") {
      const element = document.createElementNS(namespace, tag);
      for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
      if (text) element.append(text);
      this.made.add(element);
      return element;
    }

    put(node, parent, before = null) {
      this.#willMove(node);
      this.#willChange(parent);
      move(node, parent, before);
      return node;
    }

    remove(node) {
      const inside = node.querySelectorAll ? [node, ...node.querySelectorAll("*")] : [];
      if (inside.some((element) => element.matches("iframe, frame, object, embed, video, audio"))) {
        throw new Refusal("it removes a frame or a player, and removing content is no fix");
      }
      const scrolled = inside.filter((e) => e.scrollTop || e.scrollLeft).map((e) => [e, e.scrollLeft, e.scrollTop]);
      this.#undo.push(() => scrolled.forEach(([e, left, top]) => e.scrollTo({ left, top, behavior: "instant" })));
      this.#willMove(node);
      node.remove();
    }

    setText(element, text) {
      [...element.childNodes].forEach((node) => this.remove(node));
      this.put(document.createTextNode(text), element);
    }

    wrap(nodes, tag, attributes = {}) {
      refuseUnwritable(tag, nodes[0].parentNode);
      const wrapper = this.put(this.make(tag, attributes), nodes[0].parentNode, nodes[0]);
      for (const node of nodes) this.put(node, wrapper);
      return wrapper;
    }

    unwrap(element) {
      for (const node of [...element.childNodes]) this.put(node, element.parentNode, element);
      this.remove(element);
    }

    // `changes` are attributes to add or, with null, to leave behind.
    rename(element, tag, changes = {}) {
      refuseUnwritable(tag, element.parentNode);
      const own = Object.fromEntries([...element.attributes].map(({ name, value }) => [name, value]));
      const attributes = Object.entries({ ...own, ...changes }).filter(([, value]) => value !== null);
      const heir = this.put(this.make(tag, Object.fromEntries(attributes)), element.parentNode, element);
      for (const node of [...element.childNodes]) this.put(node, heir);
      this.remove(element);
      this.heirs.set(element, heir);
      return heir;
    }

    // As if written at the end of the last stylesheet of the element's document or shadow root.
    addCss(element, text) {
      const [root, sheet] = [element.getRootNode(), new CSSStyleSheet()];
      sheet.replaceSync(text);
      root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
      this.css.push(text);
      this.#undo.push(() => (root.adoptedStyleSheets = root.adoptedStyleSheets.filter((other) => other !== sheet)));
      return sheet;
    }

    undo() {
      for (const step of this.#undo.splice(0).reverse()) step();
      finishTransitions();
      if (this.#focus?.isConnected && focused() !== this.#focus) this.#focus.focus({ preventScroll: true });
      const [left, top] = this.#scroll;
      if (scrollX !== left || scrollY !== top) scrollTo({ left, top, behavior: "instant" });
    }

    #willChange(parent) {
      if (parent && !this.childrenBefore.has(parent)) this.childrenBefore.set(parent, [...parent.childNodes]);
    }

    #willMove(node) {
      const { parentNode, nextSibling } = node;
      this.#willChange(parentNode);
      this.#undo.push(() => (parentNode ? move(node, parentNode, nextSibling) : node.remove()));
    }
  }

  cwac.patches = { Patch, Refusal, finishTransitions };
})();
