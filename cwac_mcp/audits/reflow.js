// How far a user can scroll the page along its lines of text. Nothing is scrolled to find out.
(() => {
  const HORIZONTAL = { overflow: "overflowX", scroll: "scrollWidth", client: "clientWidth" };
  const VERTICAL = { overflow: "overflowY", scroll: "scrollHeight", client: "clientHeight" };
  const CONTAINERS = "body :not(a, span, code, em, strong, b, i, td, th, tr, svg *)";
  const SHELL_SHARE = 0.6;
  const isClipped = (value) => value === "hidden" || value === "clip";
  // A scroll size leaves out what lies before the start of a line, so it holds for right-to-left pages too.
  const excess = (element, axis) => Math.max(0, element[axis.scroll] - element[axis.client]);

  // The viewport takes its overflow from <html>, or from <body> when <html> sets none.
  function viewportStyle() {
    const root = getComputedStyle(document.documentElement);
    return root.overflow === "visible" && document.body ? getComputedStyle(document.body) : root;
  }

  // An app shell keeps the document still and scrolls the whole page inside one element.
  function findShells(along) {
    const box = (element) => element.clientWidth * Math.min(element.clientHeight, innerHeight);
    return document
      .elementsFromPoint(innerWidth / 2, innerHeight / 2)
      .filter((element) => !element.matches("pre, code, table, textarea"))
      .filter((element) => box(element) >= SHELL_SHARE * innerWidth * innerHeight)
      .filter((element) => /auto|scroll/.test(getComputedStyle(element)[along.overflow]))
      // What holds only a table or a picture may scroll both ways.
      .filter((element) => !element.querySelector(":scope > :is(table, pre, img, svg, canvas):only-child"));
  }

  function survey() {
    const upright = getComputedStyle(document.body ?? document.documentElement).writingMode === "horizontal-tb";
    const [along, across] = upright ? [HORIZONTAL, VERTICAL] : [VERTICAL, HORIZONTAL];
    const page = document.scrollingElement ?? document.documentElement;
    const style = viewportStyle();
    const isLong = excess(page, across) > 1;
    // A long page that cannot be scrolled at all is held by a dialog, and will scroll once that is closed.
    const isHeld = isLong && isClipped(style[across.overflow]);
    const pageOverflow = isClipped(style[along.overflow]) && !isHeld ? 0 : excess(page, along);
    let [pixels, scroller] = [pageOverflow, page];
    for (const shell of isLong ? [] : findShells(along)) {
      if (excess(shell, along) > pixels) [pixels, scroller] = [excess(shell, along), shell];
    }
    // The boxes, about as wide as the window, that hide what overflows them. <body> stands for the viewport too.
    const hides = (element) =>
      element.scrollWidth > element.clientWidth + 1 &&
      element.clientWidth >= innerWidth / 2 &&
      isClipped(getComputedStyle(element).overflowX);
    const boxes = [...document.querySelectorAll(CONTAINERS)].filter(hides);
    const bodyHides = document.body && !isHeld && (hides(document.body) || (isClipped(style.overflowX) && excess(page, HORIZONTAL) > 1));
    return { pixels, scroller, isHorizontal: upright, clippers: bodyHides ? [document.body, ...boxes] : boxes };
  }

  function measure() {
    const { pixels, clippers } = survey();
    return { pixels, clips: clippers.length > 0 };
  }

  cwac.reflow = { survey, measure };
})();
