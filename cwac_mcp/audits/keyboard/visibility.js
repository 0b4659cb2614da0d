// Fixed and sticky content, and the Tab stops that can end up behind it.
(() => {
  const { all, style, lineage, holds, boxOf, middle, inView, shown, stackAt, pinned, coverOf } = cwac.geometry;
  const { at, numberOf, order, focus, openDialog } = cwac.stops;
  const MAX_PAIRS = 12;

  // Those that span most of the viewport's width and a little of its height.
  function bars() {
    if (document.scrollingElement?.scrollHeight <= innerHeight) return [];
    const isBar = (each) =>
      each.offsetWidth > innerWidth / 2 && each.offsetHeight > 15 && each.offsetHeight < innerHeight / 2;
    return all("body *")
      .filter((each) => isBar(each) && pinned(each) && shown(each))
      .map(numberOf);
  }

  // Leaves focus on a stop in plain view whose neighbour is under the bar. Gives the key that moves to the neighbour.
  async function stage(number) {
    const bar = at(number);
    const { top, position } = style(bar);
    const atTop = position === "sticky" ? top !== "auto" : middle(boxOf(bar))[1] < innerHeight / 2;
    const stops = order();
    let tried = 0;
    for (const [place, hidden] of stops.entries()) {
      const start = stops[place + (atTop ? 1 : -1)];
      if (!start) continue;
      const [[, upper, , lower], [, startUpper]] = [boxOf(hidden), boxOf(start)];
      const gap = (startUpper - upper) * (atTop ? 1 : -1);
      if (gap < lower - upper || gap > innerHeight / 2 || lower - upper > bar.offsetHeight - 8) continue;
      if (upper + scrollY < (atTop ? 2 * bar.offsetHeight : innerHeight)) continue;
      if ([hidden, start].some((each) => lineage(each).some(pinned))) continue;
      if (++tried > MAX_PAIRS) break;
      // A sticky bar is not in its place until the first scroll.
      for (let pass = 0; pass < 2; pass++) {
        const edge = atTop ? 3 : 1;
        scrollBy({ top: boxOf(hidden)[edge] - boxOf(bar)[edge] + (atTop ? 4 : -4), behavior: "instant" });
      }
      if (coverOf(hidden) && !coverOf(start) && (await focus(numberOf(start), true)))
        return atTop ? "Shift+Tab" : "Tab";
    }
    return null;
  }

  // A script may move the bar, or the page, once it hears of the scroll.
  async function staysCovered(number) {
    await Promise.race([new Promise(requestAnimationFrame), cwac.hold.sleep(200)]);
    await cwac.hold.rest();
    return !!coverOf(at(number));
  }

  // Whether the cover draws anything over the element. One that only catches clicks hides nothing.
  function isOpaque(cover, number) {
    const stack = stackAt(...middle(inView(at(number)))).filter((each) => holds(at(cover), each));
    const draws = ({ backgroundColor, backgroundImage }) =>
      !/, 0\)$/.test(backgroundColor) || backgroundImage !== "none";
    return !stack.length || stack.some((each) => draws(style(each)) || each.matches("img, video, iframe"));
  }

  // axe fails a stop inside aria-hidden by itself, unless a script or an open dialog might move focus on.
  const leftOpenByAxe = (numbers) =>
    numbers.filter((number) => openDialog() !== null || at(number).hasAttribute("onfocus"));

  // A control with no words that takes no room, or only changes colour on focus, may have an icon that did not load.
  async function mayLackIcon(number) {
    const element = at(number);
    if (element.textContent.trim() || !element.querySelector("i, span, img, svg")) return false;
    if (!cwac.geometry.area(boxOf(element))) return true;
    const colours = () => [element, ...element.children].map((each) => style(each).color).join();
    await cwac.stops.blur();
    const before = colours();
    return shown(element) && (await focus(number, true)) && colours() !== before;
  }

  cwac.visibility = { mayLackIcon, bars, stage, staysCovered, isOpaque, leftOpenByAxe };
})();
