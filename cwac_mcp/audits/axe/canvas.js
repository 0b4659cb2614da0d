// axe assumes that the canvas behind a page is white. With a dark `color-scheme` it is nearly black.
(() => {
  // Returns the browser's canvas colour, or null if the document does not opt in to a dark scheme.
  function readCanvasColor() {
    const root = document.documentElement;
    const hasMetaTag = document.querySelector("meta[name=color-scheme i][content*=dark i]");
    if (!hasMetaTag && !getComputedStyle(root).colorScheme.includes("dark")) return null;
    // An animation resolves the system colour for the scheme in use, and causes no mutation that the page can observe.
    const animation = root.animate({ floodColor: ["Canvas", "Canvas"] }, { fill: "both" });
    const color = getComputedStyle(root).floodColor;
    animation.cancel();
    return color;
  }

  /**
   * Returns `text` as a colour of axe, or null if axe cannot parse it. axe then leaves the contrast for review.
   * @param {string} text
   */
  function parseColor(text) {
    try {
      return new axe.commons.color.Color().parseString(text);
    } catch {
      return null;
    }
  }

  /** @param {Element | null} element */
  function hasBackground(element) {
    const style = element && getComputedStyle(element);
    return style && (style.backgroundImage !== "none" || parseColor(style.backgroundColor)?.alpha !== 0);
  }

  // Returns the element whose background covers the canvas, with its colour blended over the canvas colour.
  function blendWithCanvas() {
    const canvasColor = readCanvasColor();
    if (!canvasColor || canvasColor === "rgb(255, 255, 255)") return null;
    const element = [document.documentElement, document.body].find(hasBackground) ?? document.documentElement;
    const ownColor = parseColor(getComputedStyle(element).backgroundColor);
    if (!ownColor || ownColor.alpha === 1) return null;
    const { red, green, blue } = axe.commons.color.flattenColors(ownColor, parseColor(canvasColor));
    return { element, color: `rgb(${red}, ${green}, ${blue})` };
  }

  // Makes getComputedStyle in this world report the canvas colour as the page's background. Returns the undo function.
  cwac.showCanvasColor = () => {
    const background = blendWithCanvas();
    if (!background) return () => {};
    const original = getComputedStyle;
    const style = original(background.element);
    /** @param {string} name */
    const getPropertyValue = (name) => (name === "background-color" ? background.color : style.getPropertyValue(name));
    const overrides = { getPropertyValue, backgroundColor: background.color };
    const blendedStyle = new Proxy(style, { get: (_, key) => Reflect.get(key in overrides ? overrides : style, key) });
    globalThis.getComputedStyle = (element, pseudo) =>
      element === background.element && !pseudo ? blendedStyle : original(element, pseudo);
    return () => {
      globalThis.getComputedStyle = original;
    };
  };
})();
