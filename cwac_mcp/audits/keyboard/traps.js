// What surrounds a circle of Tab stops.
(() => {
  const { lineage, style, holds } = cwac.geometry;
  const { at, nameOf, DIALOG } = cwac.stops;
  const MAX_TEXT = 200000;

  function describe(numbers) {
    const circle = numbers.map(at);
    const around = lineage(circle[0]).filter((up) => circle.every((each) => holds(up, each)));
    const descriptions = circle.flatMap((each) => [each.ariaLabel, each.title, each.getAttribute("placeholder")]);
    return {
      inDialog: around.some((up) => up.matches(DIALOG) || style(up).position === "fixed"),
      hasButton: circle.some((each) => each.matches("button, a, iframe, [role~=button], [type=button], [type=submit]")),
      hasField: circle.some((each) => each.matches("input, select")),
      names: circle.map(nameOf),
      text: [...descriptions, document.body?.innerText].join("\n").slice(0, MAX_TEXT),
    };
  }

  cwac.traps = { describe };
})();
