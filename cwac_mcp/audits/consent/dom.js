// Flat-tree traversal and visibility tests for the dialog scripts. It needs no other script, so that the probe is cheap.
(() => {
  /** Return the flat-tree parent of `element`. A form field can shadow a property of its form, hence Reflect.
   * @param {Element} element
   * @returns {Element | null} */
  function getParent(element) {
    if (element.assignedSlot instanceof HTMLSlotElement) return element.assignedSlot;
    const parent = Reflect.get(Node.prototype, "parentNode", element);
    if (parent instanceof ShadowRoot) return parent.host;
    return parent instanceof Element ? parent : null;
  }

  /** Return `element` and its flat-tree ancestors below the body, innermost first.
   * @param {Element | null} element */
  function getAncestors(element) {
    const ancestors = [];
    for (; element && element !== document.body && element !== document.documentElement; element = getParent(element)) {
      ancestors.push(element);
    }
    return ancestors;
  }

  /** @param {Element} element
   * @returns {Node[]} */
  function getChildNodes(element) {
    if (element instanceof HTMLSlotElement && element.assignedNodes().length) return element.assignedNodes();
    const root = element.shadowRoot instanceof ShadowRoot ? element.shadowRoot : element;
    return [...Reflect.get(Node.prototype, "childNodes", root)];
  }

  /** Return `element` and its flat-tree descendants, in document order.
   * @param {Element} element
   * @returns {Element[]} */
  function getSubtree(element) {
    return [element, ...getChildNodes(element).flatMap((child) => (child instanceof Element ? getSubtree(child) : []))];
  }

  /** @param {Element} element */
  const isVisible = (element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true });

  /** Return the rendered text of `element`, including that of shadow roots, which `innerText` omits.
   * @param {Element} element
   * @returns {string} */
  function getText(element) {
    const style = getComputedStyle(element);
    if (style.display === "none" || element.localName === "noscript") return "";
    const parts = getChildNodes(element).map((child) => {
      if (child instanceof Element) return getText(child);
      return child instanceof Text && style.visibility === "visible" ? child.data : "";
    });
    return parts.join(" ").replace(/\s+/g, " ").trim();
  }

  /** Return the topmost element at viewport position (`x`, `y`), inside open shadow roots too.
   * @param {number} x
   * @param {number} y */
  function getElementAt(x, y) {
    let element = document.elementFromPoint(x, y);
    while (element?.shadowRoot instanceof ShadowRoot) {
      const inner = element.shadowRoot.elementFromPoint(x, y);
      if (!inner || inner === element || inner.getRootNode() !== element.shadowRoot) break;
      element = inner;
    }
    return element;
  }

  /** Return the part of the box of `element` that is in the viewport.
   * @param {Element} element */
  function getViewportBox(element) {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const [x, y] = [Math.max(left, 0), Math.max(top, 0)];
    return new DOMRect(
      x,
      y,
      Math.max(Math.min(right, innerWidth) - x, 0),
      Math.max(Math.min(bottom, innerHeight) - y, 0),
    );
  }

  /** Return the topmost element at the centre of `element`, or null if `element` is hidden or outside the viewport.
   * @param {Element} element */
  function getElementOver(element) {
    const { x, y, width, height } = getViewportBox(element);
    return width > 4 && height > 4 && isVisible(element) ? getElementAt(x + width / 2, y + height / 2) : null;
  }

  /** @param {Element} container
   * @param {Element | null} element */
  const contains = (container, element) => getAncestors(element).includes(container);

  cwac.dialogDom = {
    contains,
    getAncestors,
    getChildNodes,
    getElementAt,
    getElementOver,
    getSubtree,
    getText,
    getViewportBox,
    isVisible,
  };
})();
