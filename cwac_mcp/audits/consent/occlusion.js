// Makes the banners and sticky bars that lie over given elements transparent, for a screenshot. The DOM is not changed.
(() => {
  const { contains, getSubtree, getViewportBox, isVisible } = cwac.dialogDom;
  /** @type {Animation[]} */
  const animations = [];

  /** @param {Element} element */
  const isLayer = (element) =>
    /fixed|sticky/.test(getComputedStyle(element).position) || element.matches("dialog[open], [role=dialog]");

  /** Return whether a part of `layer` is painted over `element`.
   * @param {Element} layer
   * @param {Element} element */
  function occludes(layer, element) {
    if (layer.matches(":modal")) return true;
    const box = getViewportBox(element);
    return getSubtree(layer).some((/** @type {Element} */ part) => {
      const other = getViewportBox(part);
      const [left, right] = [Math.max(box.left, other.left), Math.min(box.right, other.right)];
      const [top, bottom] = [Math.max(box.top, other.top), Math.min(box.bottom, other.bottom)];
      if (left >= right || top >= bottom) return false;
      const root = /** @type {Document | ShadowRoot} */ (part.getRootNode());
      const stack = root.elementsFromPoint((left + right) / 2, (top + bottom) / 2);
      return stack.includes(part) && !stack.slice(0, stack.indexOf(part)).some((above) => contains(element, above));
    });
  }

  cwac.occlusion = {
    /** Hide each layer that lies over one of `targets` and holds none of them.
     * @param {string[]} targets */
    hideLayers(targets) {
      /** @type {Element[]} */
      const elements = targets.flatMap((target) => cwac.elements.locate(target).element ?? []);
      const inView = elements.filter(
        (element) => element !== document.documentElement && getViewportBox(element).height,
      );
      for (const layer of getSubtree(document.documentElement).filter(isLayer).filter(isVisible)) {
        if (elements.some((element) => contains(layer, element))) continue;
        if (!inView.some((element) => !element.contains(layer) && occludes(layer, element))) continue;
        for (const pseudoElement of layer.matches(":modal") ? [null, "::backdrop"] : [null]) {
          animations.push(layer.animate({ opacity: [0, 0] }, { duration: Number.POSITIVE_INFINITY, pseudoElement }));
        }
      }
    },
    showLayers() {
      for (const animation of animations.splice(0)) animation.cancel();
    },
  };
})();
