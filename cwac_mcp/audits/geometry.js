// Where an element is, and whether a sighted person can see it. Boxes are [left, top, right, bottom] in the viewport.
(() => {
  const parentOf = (element) => element.assignedSlot ?? element.parentElement ?? element.getRootNode().host;
  const style = (element, pseudo) => getComputedStyle(element, pseudo);
  const all = (selector) => cwac.page.roots().flatMap((root) => [...root.querySelectorAll(selector)]);

  // The element and then its ancestors, through slots and shadow hosts.
  function lineage(element) {
    const found = [];
    for (let up = element; up; up = parentOf(up)) found.push(up);
    return found;
  }
  const holds = (outer, inner) => lineage(inner).includes(outer);
  const closest = (element, selector) => lineage(element).find((up) => up.matches(selector));

  const edges = ({ left, top, right, bottom }) => [left, top, right, bottom];
  const boxOf = (element) => edges(element.getBoundingClientRect());
  const viewport = () => [0, 0, visualViewport.width, visualViewport.height];
  const area = ([left, top, right, bottom]) => Math.max(0, right - left) * Math.max(0, bottom - top);
  const meet = (a, b) => [Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])];
  const grow = ([left, top, right, bottom], by) => [left - by, top - by, right + by, bottom + by];
  const middle = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];

  // What is left of a box after the ancestors that clip `element`. `hidingOnly` leaves out those that can scroll.
  function clipped(element, box = boxOf(element), hidingOnly = false) {
    let position = "static";
    for (const up of lineage(element)) {
      if (up === document.body || up === document.documentElement) break;
      const own = style(up);
      const anchors = own.transform !== "none" || (position === "absolute" && own.position !== "static");
      if (/absolute|fixed/.test(position) && !anchors) continue;
      position = own.position;
      if (/^rect\((0|1)px, (0|1)px/.test(own.clip) && /absolute|fixed/.test(position)) return [0, 0, 0, 0];
      if (/^inset\((50|100)%\)/.test(own.clipPath)) return [0, 0, 0, 0];
      if (/^(inline|contents)$/.test(own.display) || own.overflow === "visible") continue;
      if (hidingOnly && /auto|scroll/.test(own.overflow) && area(boxOf(up)) > 4) return box;
      const [left, top, right, bottom] = boxOf(up);
      if (own.overflowX !== "visible") box = meet(box, [left, -Infinity, right, Infinity]);
      if (own.overflowY !== "visible") box = meet(box, [-Infinity, top, Infinity, bottom]);
    }
    return box;
  }

  const painted = (element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
  const inView = (element) => meet(clipped(element), viewport());
  const onScreen = (element) => painted(element) && area(inView(element)) > 4;

  // On screen, or somewhere that scrolling reaches.
  function shown(element) {
    if (!painted(element)) return false;
    const { scrollWidth, scrollHeight } = document.scrollingElement ?? document.documentElement;
    const fixed = lineage(element).some((up) => style(up).position === "fixed");
    const reach = fixed ? [0, -scrollHeight, innerWidth, Infinity] : [-scrollX, -scrollY, scrollWidth, Infinity];
    return area(meet(clipped(element, boxOf(element), true), reach)) > 4;
  }

  function stackAt(x, y, root = document) {
    const stack = root.elementsFromPoint(x, y).filter((element) => element.getRootNode() === root);
    return stack.flatMap((element) => (element.shadowRoot ? [...stackAt(x, y, element.shadowRoot), element] : element));
  }

  const pinned = (element) => /fixed|sticky/.test(style(element).position);

  // The fixed or sticky box that lies over every part of the element that is in view.
  function coverOf(element) {
    const [left, top, right, bottom] = grow(inView(element), -1);
    const points = [middle([left, top, right, bottom]), [left, top], [right, top], [left, bottom], [right, bottom]];
    let cover = null;
    for (const [x, y] of points) {
      const [front] = stackAt(x, y);
      cover = front && lineage(front).findLast((up) => pinned(up) && !holds(up, element));
      if (!cover) return null;
    }
    return cover;
  }

  // A box of the viewport as a screenshot's clip, which is in whole pixels from the document's corner.
  function clipOf(box) {
    const [left, top, right, bottom] = meet(box, viewport()).map(Math.round);
    return { x: left + scrollX, y: top + scrollY, width: Math.max(1, right - left), height: Math.max(1, bottom - top) };
  }

  const reveal = (element, block = "center") =>
    element.scrollIntoView({ block, inline: "nearest", behavior: "instant" });

  // Gives a function that scrolls the page, and every box in it, back to where they are now.
  function keepScrolls() {
    const scrolled = all("*").filter((element) => element.scrollTop || element.scrollLeft);
    const scrolls = new Map(scrolled.map((element) => [element, [element.scrollLeft, element.scrollTop]]));
    return () => {
      for (const element of all("*")) {
        const [left, top] = scrolls.get(element) ?? [0, 0];
        if (element.scrollLeft !== left || element.scrollTop !== top)
          element.scrollTo({ left, top, behavior: "instant" });
      }
    };
  }

  cwac.geometry = {
    ...{ all, style, parentOf, lineage, holds, closest },
    ...{ edges, boxOf, viewport, area, meet, grow, middle, clipped, clipOf },
    ...{ painted, inView, onScreen, shown, stackAt, pinned, coverOf, reveal, keepScrolls },
  };
})();
