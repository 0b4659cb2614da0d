// What the fixers share. A fixer takes { element, rule, evidence, checks, text, language } and returns plans, the best
// first. A plan has a `summary` that quotes no text of the page, and `apply(patch)`. It has `needs` if it has a gap.
(() => {
  const GAP = "{{TEXT}}";
  const table = new Map();

  const plan = (summary, apply, more = {}) => ({ summary, apply, ...more });
  const setting = (summary, element, attributes) => plan(summary, (patch) => patch.setAll(element, attributes));

  // A plan that needs the caller's words. `apply(patch, words)` gets the gap until there are some.
  const worded = (text, needs, summary, apply) =>
    plan(summary, (patch) => apply(patch, text ?? GAP), text === null ? { needs } : {});

  function distance(a, b) {
    let [older, row] = [[], Array.from({ length: b.length + 1 }, (_, index) => index)];
    for (let i = 1; i <= a.length; i++) {
      const next = [i];
      for (let j = 1; j <= b.length; j++) {
        next[j] = Math.min(row[j] + 1, next[j - 1] + 1, row[j - 1] + (a[i - 1] !== b[j - 1]));
        if (a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] && i > 1 && j > 1)
          next[j] = Math.min(next[j], older[j - 2] + 1);
      }
      [older, row] = [row, next];
    }
    return row[b.length];
  }

  // The choice that `word` is a slip for, if there is one.
  function nearest(word, choices) {
    const plain = (value) =>
      value
        .toLowerCase()
        .replace(/^aria-|[^a-z0-9]/g, "")
        .slice(0, 60);
    const ranked = choices.map((choice) => [distance(plain(word), plain(choice)), choice]).sort((a, b) => a[0] - b[0]);
    return ranked[0]?.[0] <= Math.min(2, plain(word).length / 3) ? ranked[0][1] : undefined;
  }

  const isElement = (node) => node?.nodeType === Node.ELEMENT_NODE;
  const isBlank = (node) =>
    isElement(node) ? node.matches("script, template, style") : node.nodeType !== Node.TEXT_NODE || !node.data.trim();
  const shownText = (node) =>
    (isElement(node) ? (node.innerText ?? node.textContent) : node.data).replace(/\s+/g, " ").trim();

  // The element with the siblings on each side that pass `test`, and the white space between them.
  function runAround(element, test) {
    const nodes = [...element.parentNode.childNodes];
    const belongs = (node) => node && (isBlank(node) || (isElement(node) && test(node)));
    let [first, last] = [nodes.indexOf(element), nodes.indexOf(element)];
    while (belongs(nodes[first - 1])) first--;
    while (belongs(nodes[last + 1])) last++;
    const run = nodes.slice(first, last + 1);
    return run.slice(
      run.findIndex((node) => !isBlank(node)),
      run.findLastIndex((node) => !isBlank(node)) + 1,
    );
  }

  // Its id, or a new one. That has the element's place in it, because the patches of several issues are applied together.
  function idOf(patch, element, stem) {
    const root = element.getRootNode();
    const own = element.getAttribute("id");
    if (own && !/\s/.test(own) && root.getElementById(own) === element) return own;
    const name = element.getAttribute("name");
    const unique = /^[a-z][\w-]*$/i.test(name ?? "") && root.querySelectorAll(`[name="${name}"]`).length === 1;
    const place = [...root.querySelectorAll(element.localName)].indexOf(element) + 1;
    let id = unique ? name : `${stem ? `${stem}-` : ""}${element.localName}-${place}`;
    while (root.getElementById(id)) id += "-1";
    patch.set(element, "id", id);
    return id;
  }

  const selectorOf = (element) => [axe.utils.getSelector(element)].flat().at(-1);
  const ruleText = (selector, declarations, flag = "") =>
    `${selector} { ${Object.entries(declarations)
      .map(([name, value]) => `${name}: ${value}${flag};`)
      .join(" ")} }`;

  // The values that the element would have with this CSS added.
  function valuesWith(element, css, names, pseudo) {
    const trial = new cwac.patches.Patch();
    trial.addCss(element, css);
    cwac.patches.finishTransitions();
    const values = names.map((name) => getComputedStyle(element, pseudo).getPropertyValue(name)).join();
    trial.undo();
    return values;
  }

  // Changes what the style attribute sets there, and the rest in a rule, which is !important only if it must be.
  function restyle(patch, element, declarations, { selector = selectorOf(element), pseudo = "" } = {}) {
    const rest = { ...declarations };
    for (const name of Object.keys(rest).filter((name) => !pseudo && element.style.getPropertyValue(name))) {
      const flag = element.style.getPropertyPriority(name) ? " !important" : "";
      const [old, written] = [element.getAttribute("style"), new RegExp(`(^|;)(\\s*${name}\\s*:\\s*)[^;]*`, "gi")];
      const added = `${old.replace(/[;\s]*$/, "")}; ${name}: ${rest[name]}${flag}`;
      patch.set(element, "style", written.test(old) ? old.replace(written, `$1$2${rest[name]}${flag}`) : added);
      delete rest[name];
    }
    const names = Object.keys(rest);
    if (!names.length) return;
    const [plain, forced] = ["", " !important"].map((flag) => ruleText(selector + pseudo, rest, flag));
    const enough = valuesWith(element, plain, names, pseudo) === valuesWith(element, forced, names, pseudo);
    patch.addCss(element, enough ? plain : forced);
  }

  const styling = (summary, element, declarations, options) =>
    plan(summary, (patch) => restyle(patch, element, declarations, options));

  cwac.fixers = {
    add: (rules, fixer) => rules.split(/\s+/).forEach((rule) => table.set(rule, fixer)),
    plansFor: (issue) =>
      [table.get(issue.rule)?.({ ...issue, checks: issue.evidence.checks ?? {} })].flat(2).filter(Boolean),
    ...{ plan, setting, styling, worded, nearest, runAround, idOf, selectorOf, ruleText, valuesWith, restyle },
    ...{ isElement, isBlank, shownText },
  };
})();
