// A scan counts three kinds of fault in the inspected page. The page's title can make the panel misbehave:
// "stuck" never ends a scan, and "garbled" shows results with no figures.
const RULES = [
  ["Images must have alternative text", "Critical", "img:not([alt])"],
  ["Links must have discernible text", "Serious", "a[href]:empty"],
  ["A rule that only this panel knows", "Minor", "marquee"],
];
const main = document.querySelector("main");

function add(tag, text, onclick) {
  return main.appendChild(Object.assign(document.createElement(tag), { textContent: text, onclick }));
}

function start() {
  main.replaceChildren();
  add("button", "Scan full page", () => scan("body"));
  add("button", "Partial Page Scan", () => {
    main.replaceChildren();
    add("button", "Scan", () => scan("main"));
  });
}

function scan(scope) {
  const count = `[location.href, document.title, ${JSON.stringify(RULES)}
    .map((rule) => document.querySelector("${scope}").querySelectorAll(rule[2]).length)]`;
  chrome.devtools.inspectedWindow.eval(count, ([url, title, counts]) => {
    // What was on show stays for a while, as it does in a slow panel.
    setTimeout(() => {
      main.replaceChildren();
      add("p", "Analyzing your page");
      if (title !== "stuck") setTimeout(() => results(url, title === "garbled" ? null : counts, scope), 200);
    }, 600);
  });
}

function results(url, counts, scope) {
  const total = (impact) =>
    counts?.reduce((sum, count, index) => sum + (!impact || RULES[index][1] === impact ? count : 0), 0) ?? "–";
  const figure = (label, value, tag = "div") => [add(tag, label), add("div", value)];
  main.replaceChildren();
  add("div", "axe-core 4.10.3");
  add("button", "start new scan", start);
  add("button", "Re-run scan", () => scan(scope));
  figure("Test URL", url);
  figure("Total issues", total(), "h2");
  figure("Automatic Issues", total());
  figure("Guided Issues", 0);
  figure("Manual Issues", 0);
  for (const impact of ["Critical", "Serious", "Moderate", "Minor"]) figure(impact, total(impact));
  add("div", "Best Practices: OFF");
  add("div", "WCAG 2.1 AA");
  RULES.forEach(([title], index) => counts?.[index] && figure(title, counts[index]));
}

start();
