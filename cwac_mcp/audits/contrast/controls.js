// Finds the fields whose placeholder and edges are to be measured, and the controls with a focus style of their own.
(() => {
  const { all, style, lineage, closest, boxOf, area, inView, shown, onScreen, stackAt, middle } = cwac.geometry;
  const { numberOf, kindOf, order } = cwac.stops;
  const { rgba, requiredRatio, unveiled } = cwac.views;
  const NOT_TYPED = /^(hidden|button|submit|reset|image|range|color|file|checkbox|radio)$/;
  let waiting, alike, unmeasured;

  const isBox = (field) => field.matches("[type=checkbox], [type=radio]") && style(field).appearance === "none";
  const opacityOf = (element) => lineage(element).reduce((product, up) => product * style(up).opacity, 1);

  function findFields() {
    const usable = (field) => !field.matches(":disabled") && !closest(field, "[aria-disabled=true], [inert]");
    const wanted = (field) => (isBox(field) ? !field.checked : !NOT_TYPED.test(field.type) && !field.readOnly);
    const fields = all("input, textarea").filter((each) => wanted(each) && usable(each) && shown(each));
    const looks = (field) => [kindOf(field), !!field.placeholder, !!field.value].join();
    alike = new Map([...Map.groupBy(fields, looks).values()].map((kind) => [kind[0], kind.length - 1]));
    waiting = new Set(alike.keys());
    unmeasured = new Set([...waiting].filter((field) => field.offsetHeight >= 8 && field.offsetWidth >= 8));
    cwac.views.reset();
  }

  // The field's box, and those of wrappers that fit it closely enough to be drawn as its border.
  function boxesOf(field) {
    const box = boxOf(field);
    if (!onScreen(field) || field.offsetHeight < 8 || field.offsetWidth < 8 || !unveiled(field, box)) return [];
    if (area(inView(field)) < Math.min(area(box) * 0.9, (innerWidth * innerHeight) / 2)) return [];
    if (
      !stackAt(...middle(inView(field)))
        .slice(0, 2)
        .includes(field)
    )
      return [];
    const fits = (up) => up.offsetHeight >= field.offsetHeight && up.offsetHeight <= field.offsetHeight + 32;
    return [box, ...lineage(field).slice(1, 4).filter(fits).map(boxOf)];
  }

  // The browser's own border is not the author's to answer for.
  function restyled(field) {
    const { borderTopStyle, borderTopColor } = style(field);
    return borderTopStyle !== "inset" && !/^rgb\((118, 118, 118|133, 133, 133)\)$/.test(borderTopColor);
  }

  function placeholderOf(field, [left, top, right, bottom]) {
    if (!field.matches(":placeholder-shown") || !/[\p{L}\p{N}]/u.test(field.placeholder)) return null;
    const own = style(field, "::placeholder");
    const [red, green, blue, alpha] = rgba(own.webkitTextFillColor);
    if (!alpha || !Number(own.opacity) || own.visibility !== "visible") return null; // A floating label takes its place.
    const inset = parseFloat(style(field).paddingLeft) + 2;
    const lines = field.localName === "textarea" ? Math.min(bottom - 3, top + 40) : bottom - 3;
    return {
      colour: [red, green, blue, alpha * own.opacity * opacityOf(field)],
      required: requiredRatio(own),
      box: [left + inset, top + 3, right - 3, lines],
    };
  }

  async function nextFields() {
    const view = await cwac.views.next(waiting, boxesOf);
    for (const [field] of view?.found ?? []) unmeasured.delete(field);
    const fields = view?.found.map(([field, boxes]) => ({
      number: numberOf(field),
      alike: alike.get(field),
      boxes: restyled(field) ? boxes : [],
      placeholder: placeholderOf(field, boxes[0]),
      showsText:
        !isBox(field) && (!!field.value || !!field.placeholder.trim() || /date|time|month|week/.test(field.type)),
    }));
    return view && { clip: view.clip, fields };
  }

  // One stop of each kind that shows focus neither by the browser's own ring nor by a caret.
  async function styledStops() {
    cwac.stops.survey();
    const found = [];
    for (const [first] of Map.groupBy(order(), kindOf).values()) {
      if (!shown(first) || first.matches("iframe") || first.matches("[aria-disabled=true], .disabled")) continue;
      const before = cwac.stops.ringOf(first);
      if (!(await cwac.stops.focus(numberOf(first), true)) || cwac.stops.ringOf(first) === before) continue;
      const ring = cwac.stops.ringOf(first);
      if (style(first).outlineStyle === "auto" || cwac.stops.hasCaret(first)) continue;
      const ground = lineage(first).map((up) => style(up).backgroundColor + style(up).backgroundImage);
      found.push({ number: numberOf(first), looks: [ring, ...new Set(ground)].join() });
    }
    return [...Map.groupBy(found, ({ looks }) => looks).values()].map(([{ number }]) => number);
  }

  const countCoveredFields = () => unmeasured.difference(waiting).size;

  cwac.contrastControls = { findFields, countCoveredFields, nextFields, styledStops, fieldsLeft: () => waiting.size };
})();
