(() => {
  const input = document.getElementById("filter");
  const status = document.getElementById("filter-status");
  const sites = [...document.querySelectorAll("details.site")];
  const entries = [...document.querySelectorAll("[data-terms]")];
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const texts = new Map();
  function textOf(element) {
    if (!texts.has(element)) texts.set(element, plain(element.dataset.terms ?? element.textContent));
    return texts.get(element);
  }

  function filter() {
    const words = plain(input.value).split(/\s+/).filter(Boolean);
    const matches = (text) => words.every((word) => text.includes(word));
    for (const entry of entries) entry.hidden = !matches(textOf(entry));
    // A site whose own name does not match stays if any of its pages or fixes does, with only those.
    for (const site of sites) {
      const rows = [...site.querySelectorAll("tbody tr, li")];
      for (const row of rows) row.hidden = site.hidden && !matches(`${textOf(site)} ${textOf(row)}`);
      site.hidden &&= rows.every((row) => row.hidden);
    }
    document.querySelector("main").classList.toggle("filtered", words.length > 0);
    const shown = sites.filter((site) => !site.hidden).length;
    status.textContent = words.length
      ? `Filtered by “${input.value.trim()}”: ${shown} of ${sites.length} sites match. The summary still covers them all.`
      : "";
  }

  input.closest(".filter").hidden = false;
  input.addEventListener("input", filter);

  // On screen, a long list starts with its first rows. The filter and the printer get all of it.
  for (const list of document.querySelectorAll(".scroll tbody, #site-list")) {
    if (list.children.length <= 25) continue;
    const button = Object.assign(document.createElement("button"), { type: "button", className: "show-all" });
    const toggle = () => {
      const shortened = list.classList.toggle("shortened");
      button.textContent = shortened ? `Show all ${list.children.length}` : "Show fewer";
      button.ariaExpanded = !shortened;
    };
    toggle();
    button.addEventListener("click", () => {
      toggle();
      if (list.classList.contains("shortened")) button.scrollIntoView({ block: "center" });
    });
    const box = list.closest(".scroll");
    button.setAttribute("aria-describedby", box?.getAttribute("aria-labelledby") ?? "sites-title");
    (box ?? list).after(button);
  }

  // A few sites print with their pages. Hundreds would run to a book, so then only those that are open do.
  let opened = [];
  addEventListener("beforeprint", () => {
    const shown = sites.filter((site) => !site.hidden);
    opened = shown.length <= 10 ? shown.filter((site) => !site.open) : [];
    for (const site of opened) site.open = true;
  });
  addEventListener("afterprint", () => opened.forEach((site) => (site.open = false)));
})();
