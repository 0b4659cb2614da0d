// Fixes for lists, tables, headings and landmarks.
(() => {
  const { add, plan, setting, worded, runAround, idOf, isBlank, isElement, shownText, headingLevelAt, dropRole } =
    cwac.fixers;
  const is = (node, selector) => isElement(node) && node.matches(selector);
  const content = (element) => [...element.childNodes].filter((node) => !isBlank(node));
  const renaming = (summary, element, tag, changes) => plan(summary, (patch) => patch.rename(element, tag, changes));

  // The children that are not `wanted`, with neighbours kept together.
  function strays(parent, wanted) {
    const runs = [[]];
    for (const node of parent.childNodes) {
      if (is(node, wanted)) runs.push([]);
      else if (!isBlank(node) || runs.at(-1).length) runs.at(-1).push(node);
    }
    return runs.map((run) => run.slice(0, run.findLastIndex((node) => !isBlank(node)) + 1)).filter((run) => run.length);
  }

  function mendList(patch, list) {
    for (const child of [...list.children]) {
      if (is(child, "li[role]")) patch.set(child, "role", null);
      else if (is(child, "br")) patch.remove(child);
      else if (is(child, ":not(ul, ol, menu):has(> li)") && content(child).every((node) => is(node, "li")))
        patch.unwrap(child);
    }
    for (const run of strays(list, "li, [role=listitem]")) {
      const previous = [...list.children].findLast(
        (item) => is(item, "li") && item.compareDocumentPosition(run[0]) & Node.DOCUMENT_POSITION_FOLLOWING,
      );
      const parts = run.filter((node) => !isBlank(node));
      if (previous && parts.every((node) => is(node, "ul, ol"))) run.forEach((node) => patch.put(node, previous));
      else if (parts.every(isElement)) parts.forEach((node) => patch.wrap([node], "li"));
      else patch.wrap(run, "li");
    }
  }

  add("list", ({ element }) => [
    plan("Put everything in the list inside an <li>.", (patch) => mendList(patch, element)),
    !element.querySelector("li") && renaming("Use a <div>: this is not a list.", element, "div"),
    setting("Mark it as lay-out: its children are not list items.", element, { role: "none" }),
  ]);

  add("listitem", ({ element }) => {
    const parent = element.parentElement;
    const list = parent?.parentElement;
    const items = runAround(element, (other) => other.matches("li"));
    if (is(parent, "ul, ol, menu")) {
      return [
        plan("Mark the items as wrappers, since their list has another role.", (patch) =>
          items.filter(isElement).forEach((item) => patch.set(item, "role", "none")),
        ),
        dropRole(parent, "Remove the role from the list."),
      ];
    }
    return [
      is(list, "ul, ol") && plan("Make the items direct children of their list.", (patch) => mendList(patch, list)),
      plan("Put the items in a <ul>.", (patch) => patch.wrap(items, "ul")),
    ];
  });

  const TERMS = "dt, dd";
  function asPlainBlocks(patch, nodes) {
    for (const node of nodes.filter((one) => is(one, TERMS))) patch.rename(node, "div");
  }

  add("definition-list", ({ element }) => {
    const groups = [element, ...[...element.children].filter((child) => is(child, "div:has(> dt, > dd)"))];
    const items = groups.flatMap((group) => [...group.children]).filter((child) => is(child, TERMS));
    const mend = (patch) => {
      for (const group of groups) {
        for (const child of [...group.children]) {
          if (is(child, `:is(${TERMS})[role]`)) patch.set(child, "role", null);
          else if (is(child, "br")) patch.remove(child);
        }
        for (const run of strays(group, `${TERMS}, div:has(> dt, > dd)`)) {
          const first = !items.some(
            (item) => is(item, "dt") && item.compareDocumentPosition(run[0]) & Node.DOCUMENT_POSITION_FOLLOWING,
          );
          patch.wrap(run, first ? "dt" : "dd");
        }
      }
    };
    const asList = (patch) => {
      items.forEach((item) => patch.rename(item, "li"));
      mendList(patch, patch.rename(element, "ul"));
    };
    return [
      strays(element, TERMS).length + element.querySelectorAll("[role]").length > 0 &&
        plan("Put everything in the list inside a <dt> or a <dd>.", mend),
      items.length > 1 && groups.length === 1 && plan("Use a <ul>: these are not terms with descriptions.", asList),
      plan(
        "Use <div>s: these are not terms with descriptions.",
        (patch) => (asPlainBlocks(patch, items), patch.rename(element, "div")),
      ),
    ];
  });

  add("dlitem", ({ element }) => {
    const items = runAround(element, (other) => other.matches(TERMS));
    const paired = ["dt", "dd"].every((tag) => items.some((item) => is(item, tag)));
    return [
      is(element.parentElement, "dl[role]") && dropRole(element.parentElement, "Remove the role from the list."),
      paired && plan("Put the terms and descriptions in a <dl>.", (patch) => patch.wrap(items, "dl")),
      plan("Use a <div>: this is not a term with a description.", (patch) => asPlainBlocks(patch, items)),
    ];
  });

  const cellsOf = (table) => [...(table.rows ?? [])].flatMap((row) => [...row.cells]);

  add("td-headers-attr", ({ element }) => {
    const cells = cellsOf(element.closest("table"));
    const users = element.matches("[headers]") ? [element] : cells.filter((cell) => cell.hasAttribute("headers"));
    const named = (cell) =>
      cell
        .getAttribute("headers")
        .split(/\s+/)
        .map((id) => cells.find((other) => id && other.id === id && other !== cell));
    const isHeader = (cell) => cell?.matches("th, [role=columnheader], [role=rowheader]");
    const demoted = [...new Set(users.flatMap(named))].filter((cell) => cell && !isHeader(cell));
    const keep = (test) => (patch) =>
      users.forEach((cell) =>
        patch.set(
          cell,
          "headers",
          named(cell)
            .filter(test)
            .map(({ id }) => id)
            .join(" ") || null,
        ),
      );
    return [
      demoted.length > 0 &&
        plan(
          "Make the cells that headers names into <th>.",
          (patch) => (keep(Boolean)(patch), demoted.forEach((cell) => patch.rename(cell, "th"))),
        ),
      plan("Keep in headers only the ids of this table's header cells.", keep(isHeader)),
    ];
  });

  function addHeaders({ element }) {
    const table = element.closest("table");
    const [first, ...rest] = table?.rows ?? [];
    const promote = (cells, scope) => (patch) =>
      cells
        .filter((cell) => cell?.matches("td") && shownText(cell))
        .forEach((cell) => patch.rename(cell, "th", { scope }));
    return (
      first && [
        plan(
          "Make the first row the column headers. Check that it names the columns.",
          promote([...first.cells], "col"),
        ),
        plan(
          "Make the first column the row headers. Check that it names the rows.",
          promote(
            rest.map((row) => row.cells[0]),
            "row",
          ),
        ),
      ]
    );
  }
  add("td-has-header", addHeaders);

  add("th-has-data-cells", ({ element }) => {
    const { toGrid, getCellPosition, isColumnHeader } = axe.commons.table;
    const grid = toGrid(element);
    const idle = cellsOf(element).filter((cell) => {
      const { x, y } = getCellPosition(cell, grid);
      const line = isColumnHeader(cell) ? grid.map((row) => row[x]) : grid[y];
      return cell.matches("th") && !line.some((other) => other?.matches("td"));
    });
    return (
      idle.length > 0 &&
      plan("Make the headers that head no cell into <td>.", (patch) =>
        idle.forEach((cell) => patch.rename(cell, "td", { scope: null })),
      )
    );
  });

  add("table-fake-caption", ({ element }) =>
    plan("Make the first row the table's <caption>.", (patch) => {
      const [row] = element.rows;
      const caption = patch.put(patch.make("caption"), element, element.firstChild);
      for (const node of [...row.cells[0].childNodes]) patch.put(node, caption);
      patch.remove(row);
    }),
  );
  add("table-duplicate-name", ({ element }) =>
    setting("Remove the summary, which repeats the caption.", element, { summary: null }),
  );
  add("scope-attr-valid", ({ element }) => {
    const given = element.getAttribute("scope");
    const scope = /^r/i.test(given) ? "row" : /^c/i.test(given) || !element.parentElement.rowIndex ? "col" : "row";
    return element.matches("th")
      ? setting(`Use scope="${scope}".`, element, { scope })
      : renaming("Make it a <th>.", element, "th", { scope });
  });

  function asHeading({ element }) {
    const level = headingLevelAt(element);
    const block = element.matches("p, div, h1, h2, h3, h4, h5, h6") ? element : element.closest("p, div");
    const whole = block && shownText(block) === shownText(element) && !element.hasAttribute("aria-level");
    return [
      whole && renaming(`Make it an <h${level}>, and keep its look with CSS.`, block, `h${level}`),
      setting(`Make it a heading of level ${level}.`, element, { role: "heading", "aria-level": `${level}` }),
    ];
  }
  add("heading-order p-as-heading", asHeading);

  add("page-has-heading-one", ({ text }) => {
    const first = document.querySelector("h2, h3, h4, h5, h6");
    const main = document.querySelector("main, [role=main]") ?? document.body;
    return [
      text === null && first && renaming("Make the first heading the <h1>.", first, "h1"),
      worded(text, "the page's subject", "Add an <h1>.", (patch, words) =>
        patch.put(patch.make("h1", {}, words), main, main.firstChild),
      ),
    ];
  });

  const LANDMARKS =
    "header, footer, nav, aside, main, [role=banner], [role=contentinfo], [role=navigation], [role=complementary], [role=main], [role=search]";
  const NAMED_AS = { header: ["head", "banner"], footer: ["foot"], nav: ["nav", "menu"], aside: ["side"] };
  const namedAs = (tag) => NAMED_AS[tag].map((word) => `div[id*=${word} i], div[class*=${word} i]`).join();
  const OWN_REGION = [LANDMARKS, ...Object.keys(NAMED_AS).map(namedAs)].join();
  const isLoose = (element) =>
    !element.matches(OWN_REGION) && !element.querySelector("main, [role=main], [role=banner], [role=contentinfo]");

  // Every issue gets the same answer, so that their patches together make one <main>. It must hold `element`.
  function addMain(element) {
    const runs = strays(document.body, OWN_REGION);
    const length = (run) => run.reduce((sum, node) => sum + (isBlank(node) ? 0 : shownText(node).length), 0);
    const largest = runs.sort((a, b) => length(b) - length(a))[0];
    const hinted = document.querySelector("div#main, div#content, div#main-content, div.main, div.content");
    if (element && !(hinted ? [hinted] : (largest ?? [])).some((node) => node.contains(element))) return null;
    if (hinted) return renaming("Make the main content a <main>.", hinted, "main");
    return largest && plan("Put the main content in a <main>.", (patch) => patch.wrap(largest, "main"));
  }
  add("landmark-one-main bypass", () => addMain());

  add("region", ({ element, text }) => {
    const main = document.querySelector("main, [role=main]");
    const tag = Object.keys(NAMED_AS).find((one) => element.matches(namedAs(one)));
    const run = runAround(element, isLoose);
    const [ahead, behind] = [run.at(-1).nextElementSibling, run[0].previousElementSibling].map(
      (next) => main && next === main,
    );
    const first = main?.firstChild;
    return [
      tag && renaming(`Make it a <${tag}>.`, element, tag),
      !main && addMain(element),
      (ahead || behind) &&
        text === null &&
        plan("Move the content into the <main> beside it.", (patch) =>
          run.forEach((node) => patch.put(node, main, ahead ? first : null)),
        ),
      worded(text, "what this part of the page is", "Put it in a named region.", (patch, words) =>
        patch.wrap([element], "section", { "aria-label": words }),
      ),
    ];
  });

  const MISPLACED = ["banner", "complementary", "contentinfo", "main"].flatMap((role) => [
    `landmark-${role}-is-top-level`,
    `landmark-no-duplicate-${role}`,
  ]);
  add(MISPLACED.join(" "), ({ element, rule }) => {
    // Of two that are the same, the first stays, and axe names only that one.
    const same = [...document.querySelectorAll(LANDMARKS)].filter(
      (other) => axe.commons.aria.getRole(other) === axe.commons.aria.getRole(element),
    );
    const extra = rule.includes("duplicate") ? same.filter((other) => other !== element) : [element];
    return plan("Use a plain <div>: the page has one such landmark, at its top level.", (patch) => {
      for (const one of extra)
        one.matches("header, footer, main, aside")
          ? patch.rename(one, "div", { role: null })
          : patch.set(one, "role", null);
    });
  });

  function aimSkipLink({ element }) {
    const main = document.querySelector("main, [role=main]") ?? document.querySelector("h1");
    return (
      main &&
      plan("Point the link at the main content.", (patch) => {
        const wanted = element.hash.slice(1);
        if (!main.id && wanted && !document.getElementById(wanted)) patch.set(main, "id", wanted);
        patch.set(element, "href", `#${idOf(patch, main)}`);
      })
    );
  }
  add("skip-link skip-link-broken", aimSkipLink);

  add("blink", ({ element }) => renaming("Use a <span>, which stays still.", element, "span"));
  add("marquee", ({ element }) => {
    const motion = ["behavior", "direction", "loop", "scrollamount", "scrolldelay"].map((name) => [name, null]);
    return renaming("Use a <div>, which stays still.", element, "div", Object.fromEntries(motion));
  });

  Object.assign(cwac.fixers, { asHeading, addHeaders, renaming });
})();
