// Each table's grid, summed up: how its first row looks, and which headers head no cell.
(() => {
  const { refer, exposed, tidy } = cwac.evidence;
  const TABLE = "table, [role~=table], [role~=grid]";
  const HEADER = "th:not([role]), [role~=columnheader], [role~=rowheader], td[scope]";
  const own = (table, selector) => [...table.querySelectorAll(selector)].filter((one) => one.closest(TABLE) === table);

  function gridOf(table) {
    const takenUntil = [];
    const displayed = (element) => getComputedStyle(element).display !== "none";
    const rows = own(table, "tr, [role~=row]").filter(displayed);
    return rows.map((row, y) => {
      const cells = row.cells ?? row.querySelectorAll("[role~=cell], [role~=gridcell], [role~=columnheader], [role~=rowheader]");
      let x = 0;
      return [...cells].filter(displayed).map((element) => {
        while (takenUntil[x] > y) x++;
        const cell = { element, x, width: element.colSpan ?? 1, header: element.matches(HEADER) };
        for (const end = x + cell.width; x < end; x++) takenUntil[x] = y + (element.rowSpan ?? 1);
        return cell;
      });
    });
  }

  function looks({ element }) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT, (node) => (node.data.trim() ? 1 : 3));
    const first = walker.nextNode();
    if (!first) return null;
    const fills = [element, element.parentElement].map((one) => getComputedStyle(one).backgroundColor);
    const bold = getComputedStyle(first.parentElement).fontWeight >= 600;
    return { text: tidy(element.textContent).slice(0, 80), bold, fill: fills.join() };
  }

  // The headers in a first row of headers that have no cell under them, or only cells that name other headers.
  function idleHeaders(table, [top, ...rest]) {
    if (!top.every((cell) => cell.header) || table.querySelector("[aria-colindex], [aria-colspan], [aria-owns]")) return [];
    const [columns, named] = [new Set(), new Set()];
    for (const { element, x, width } of rest.flat()) {
      const ids = tidy(element.getAttribute("headers"));
      if (ids) ids.split(" ").forEach((id) => named.add(id));
      else for (let column = x; column < x + width; column++) columns.add(column);
    }
    const heads = ({ element, x, width }) =>
      named.has(element.id) || Array.from({ length: width }, (_, step) => x + step).some((column) => columns.has(column));
    if (!top.some(heads)) return [];
    const idle = top.filter((cell) => !heads(cell) && exposed(cell.element));
    return idle.map(({ element }) => ({ ref: refer(element), text: tidy(element.textContent).slice(0, 80) }));
  }

  function summarise(table) {
    const grid = gridOf(table).filter((row) => row.length);
    if (!grid.length) return [];
    const cells = grid.flat();
    const widths = grid.map((row) => row.at(-1).x + row.at(-1).width);
    const columns = widths.reduce((a, b) => Math.max(a, b));
    return {
      ref: refer(table),
      role: tidy(table.role).split(" ")[0],
      summary: table.getAttribute("summary") ?? "",
      caption: Boolean(table.caption),
      rows: grid.length,
      columns,
      fullRows: grid.filter((row) => row.length === columns).length,
      headers: cells.filter((cell) => cell.header || cell.element.hasAttribute("headers")).length,
      filled: cells.filter(({ element }) => /\S/.test(element.textContent)).length / cells.length,
      thead: Boolean(table.tHead?.rows.length),
      holdsLayout: Boolean(table.querySelector("table, h1, h2, h3, h4, form, main, nav, [role~=main], [role~=navigation]")),
      holdsPage: Boolean(table.querySelector("td h1, td main, td [role~=main]")),
      top: grid.slice(0, 4).map((row) => row.slice(0, 12).map(looks)),
      idle: idleHeaders(table, grid),
    };
  }

  cwac.readTables = () => cwac.geometry.all(TABLE).filter(exposed).flatMap(summarise);
})();
