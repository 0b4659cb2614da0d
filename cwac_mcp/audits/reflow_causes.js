// Finds what makes a page fail WCAG 1.4.10 at 320 px: the content that overflows, and the text that is cut off.
(() => {
  const { all, parentOf } = cwac.geometry;
  const { childrenOf, elementOf, refer } = cwac.evidence;
  const TWO_DIMENSIONAL = `img, picture, svg, canvas, video, math, [role~=img], [role~=math], [role~=application],
    [role~=toolbar], [role~=table], [role~=grid], [role~=treegrid]`;
  // Whether these need two dimensions depends on what they hold.
  const UNDECIDED = "pre, iframe, object, embed";
  const CONTROL = "input, select, textarea, button";
  const TOLERANCE_PX = 1;

  /** @param {Element} element */
  function isDataTable(element) {
    if (!(element instanceof HTMLTableElement) || element.matches("[role~=presentation], [role~=none]")) return false;
    if (element.querySelector("h1, main, nav")) return false;
    const rows = [...element.rows];
    if (element.caption || rows.some((row) => row.querySelector(":scope > th"))) return true;
    return rows.filter((row) => row.cells.length > 1).length > 1 && !element.querySelector("table, h2, form");
  }

  /**
   * Returns a test of whether a box extends past the edges of `scroller` along the lines of text.
   * @param {Element} scroller
   * @param {boolean} isHorizontal
   */
  function buildEdgeTest(scroller, isHorizontal) {
    const isPage = scroller === document.scrollingElement;
    const { x, y } = isPage ? { x: 0, y: 0 } : scroller.getBoundingClientRect();
    const [left, top] = [x - scroller.scrollLeft, y - scroller.scrollTop];
    const isRightToLeft = getComputedStyle(isPage ? (document.body ?? scroller) : scroller).direction === "rtl";
    return (/** @type {DOMRect} */ box) => {
      if (!box.width || !box.height) return false;
      if (!isHorizontal) return box.bottom > top + scroller.clientHeight + TOLERANCE_PX;
      return isRightToLeft ? box.left < left - TOLERANCE_PX : box.right > left + scroller.clientWidth + TOLERANCE_PX;
    };
  }

  /**
   * Returns one element of each kind that extends past the edge of `scroller`.
   * @param {Element} scroller
   * @param {boolean} isHorizontal
   * @param {string[]} ignoredSelectors
   */
  function findOverflowing(scroller, isHorizontal, ignoredSelectors) {
    const isOutside = buildEdgeTest(scroller, isHorizontal);
    const range = new Range();
    /** @type {Partial<Record<"content" | "exempt" | "undecided" | "ignored", Element>>} */
    const found = {};
    /** @param {Element} element */
    function visit(element) {
      const isPastEdge = isOutside(element.getBoundingClientRect());
      const hasOverflow = element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight;
      const style = getComputedStyle(element);
      const isInline = style.display === "inline" || style.display === "contents";
      const isRoot = element === scroller || element === document.body;
      const spills = isInline || (hasOverflow && (isHorizontal ? style.overflowX : style.overflowY) === "visible");
      if (!isRoot && (style.position === "fixed" || !(isPastEdge || spills))) return;
      if (ignoredSelectors.some((selector) => element.matches(selector))) found.ignored ??= element;
      else if (element.matches(TWO_DIMENSIONAL) || isDataTable(element)) {
        if (isPastEdge) found.exempt ??= element;
      } else if (element.matches(UNDECIDED)) {
        range.selectNodeContents(element);
        if (isPastEdge || isOutside(range.getBoundingClientRect())) found.undecided ??= element;
      } else if (element.matches(CONTROL)) {
        if (isPastEdge) found.content ??= element;
      } else {
        for (const child of childrenOf(element)) {
          if (child instanceof Element) visit(child);
          else if (child instanceof Text && child.data.trim()) {
            range.selectNodeContents(child);
            if (isOutside(range.getBoundingClientRect())) found.content ??= element;
          }
        }
      }
    }
    visit(scroller);
    return found;
  }

  /**
   * Returns the boxes among `clippers` that cut a line of text in two. Text that is wholly outside a box is a slide or
   * a closed drawer, and an ellipsis is a choice of the author.
   * @param {Element[]} clippers
   * @returns {Element[]}
   */
  function findCutText(clippers) {
    if (!clippers.length) return [];
    /** @type {{ref: number, axis: string, sliced: number, truncated: boolean, opens: boolean}[]} */
    const clips = cwac.zoom.measure(true).clipped;
    return clips
      .filter(({ axis, sliced, truncated, opens }) => axis === "x" && sliced && !truncated && !opens)
      .map(({ ref }) => elementOf(ref))
      .filter((element) => clippers.includes(element));
  }

  /** @param {string[]} ignoredSelectors */
  cwac.reflow.findCauses = (ignoredSelectors) => {
    const { pixels, scroller, isHorizontal, clippers } = cwac.reflow.survey();
    const found = pixels ? findOverflowing(scroller, isHorizontal, ignoredSelectors) : {};
    const ignoredElements = new Set(ignoredSelectors.flatMap(all));
    /** @type {(element: Element | undefined) => boolean} */
    const isIgnored = (element) => !!element && (ignoredElements.has(element) || isIgnored(parentOf(element)));
    const cutBoxes = findCutText(clippers);
    // Overflow that no exempt content explains, such as that of an empty box, still makes people scroll.
    const isUnexplained = pixels > 0 && !Object.keys(found).length;
    return {
      fails: Boolean(found.content) || isUnexplained || !cutBoxes.every(isIgnored),
      isIgnored: Boolean(found.ignored) || cutBoxes.some(isIgnored),
      undecidedRef: found.undecided ? refer(found.undecided) : null,
    };
  };
})();
