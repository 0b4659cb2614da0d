// Runs axe-core, and moves only findings out of the page. axe is the judge of every one.
(() => {
  const elements = []; // Those that results refer to, by index.
  const indexes = new Map();
  const frameKey = Math.random().toString(36).slice(2);
  function refer(element) {
    if (!indexes.has(element)) indexes.set(element, elements.push(element) - 1);
    return `${frameKey}:${indexes.get(element)}`;
  }
  const elementOf = (reference) => elements[reference.split(":")[1]];

  // axe yields between rules with a timer, and timers never fire in a sandboxed frame. Without them the page also
  // cannot change in the middle of a run. This is our world's setTimeout, not the page's.
  const timer = setTimeout;
  globalThis.setTimeout = (callback, ms, ...args) =>
    ms ? timer(callback, ms, ...args) : void Promise.resolve().then(() => callback(...args));

  // axe would otherwise serialise each element that it looks at, passing ones too.
  axe.configure({ noHtml: true });
  axe.utils.nodeSerializer.update({
    toSpec: ({ element, nodeIndexes, ancestry }) => {
      return { selector: [refer(element)], xpath: [], source: null, nodeIndexes, ancestry };
    },
  });

  // runRules builds no selector index, and this getter is axe's only reader of it during a run. axe reads the getter
  // outside the serializer too, as for the second related node of a check.
  Object.defineProperty(axe.utils.DqElement.prototype, "selector", {
    get() {
      return this.spec.selector ?? [refer(this.element)];
    },
  });

  const ruleData = new Map(axe._audit.rules.map((rule) => [rule.id, rule]));

  // The rules that axe would choose for these tags.
  function chooseRules({ tags, only }) {
    const offByDefault = (rule) => rule.tags.includes("experimental") || rule.tags.includes("deprecated");
    const chosen = (rule) =>
      rule.tags.some((tag) => tags.includes(tag)) && !offByDefault(rule);
    return only ?? [...ruleData.values()].filter(chosen).map((rule) => rule.id);
  }

  function summarise(node, failed) {
    const checks = [...node.any, ...node.all, ...node.none];
    const references = (node) => (node.element ? [refer(node.element)] : node.selector);
    return {
      references: references(node.node),
      impact: node.impact,
      failed,
      message: [...new Set(checks.map((check) => check.message))].join(". "),
      checks: Object.fromEntries(checks.map((check) => [check.id, check.data ?? null])),
    };
  }

  // The elements of this document whose contrast axe could not decide, for an audit that can look at pixels.
  let undecided = null;
  const windowSize = () => `${innerWidth}x${innerHeight}`;
  function noteUndecided(results) {
    const nodes = results.find(({ id }) => id === "color-contrast")?.incomplete;
    if (!nodes) return;
    const own = ({ node }) => node.element ?? (node.selector.length === 1 ? elementOf(node.selector[0]) : []);
    undecided = { size: windowSize(), elements: nodes.flatMap((node) => [own(node)].flat()) };
  }

  function reporter(results, _, resolve) {
    noteUndecided(results);
    const rules = results.map(({ id, violations, incomplete, error }) => ({
      id,
      error: error?.message,
      nodes: error ? [] : [...violations.map((n) => summarise(n, true)), ...incomplete.map((n) => summarise(n, false))],
    }));
    resolve(rules.filter(({ nodes, error }) => nodes.length || error));
  }
  axe.addReporter("cwac", reporter);

  function runOptions(values) {
    // Preloading fetches stylesheets and media again, so it is done only for a rule that has use for them.
    const assets = [];
    if (values.includes("css-orientation-lock")) assets.push("cssom");
    if (values.includes("no-autoplay-audio") && document.querySelector("audio[autoplay], video[autoplay]")) {
      assets.push("media");
    }
    const preload = assets.length > 0 && { assets, timeout: 5000 };
    return { runOnly: { type: "rule", values }, preload, reporter: "cwac" };
  }

  const passed = ({ any, all, none }) =>
    (!any.length || any.some(({ result }) => result === true)) &&
    all.every(({ result }) => result === true) &&
    none.every(({ result }) => result === false);

  // Passes are kept for a rule that judges the page as a whole, or compares its elements with each other.
  function withoutPasses(result) {
    const { pageLevel, any, all, none } = ruleData.get(result.id);
    const compares = [...any, ...all, ...none].some((check) => axe._audit.checks[check.id ?? check].after);
    return pageLevel || compares || result.error ? result : { ...result, nodes: result.nodes.filter((node) => !passed(node)) };
  }

  // Runs the rules on this document, and gives `finish` their results and its frames. axe.run would first index every
  // element for CSS selectors, of which we ask it for none, and then write a report on each element that passed.
  async function runRules(context, options, finish) {
    const restoreStyles = cwac.showCanvasColor();
    try {
      const scope = new axe._thisWillBeDeletedDoNotUse.base.Context(context);
      axe._tree = scope.flatTree;
      const results = await new Promise((done, fail) => axe._audit.run(scope, structuredClone(options), done, fail));
      return await finish(results.map(withoutPasses), scope.frames);
    } finally {
      restoreStyles();
      axe.teardown();
    }
  }

  function useInternals(internals) {
    axe.externalAPIs({ getElementInternals: internals?.length ? async () => internals : null });
  }

  const contextFor = (selector) => (selector ? { include: [selector] } : { exclude: [] });

  // What a user can see and axe cannot enter.
  function embeddedPages(roots) {
    const holdsPage = (element) => /html/.test(element.contentDocument?.contentType ?? element.type);
    const embedded = roots.flatMap((root) => [...root.querySelectorAll("object, embed")]).filter(holdsPage);
    return embedded.filter((element) => element.checkVisibility()).map(refer);
  }

  cwac.axe = {
    // What must be known before a run: the frames that axe wants to enter, and whether there are custom elements.
    survey(context, selector) {
      const roots = cwac.page.roots();
      const has = (wanted) => roots.some((root) => root.querySelector(wanted));
      if (selector && !document.querySelector(selector)) throw new Error(`no element matches the selector ${selector}`);
      context ??= contextFor(selector);
      const frames = has("iframe, frame") ? axe.utils.getFrameContexts(context) : [];
      axe.teardown();
      return {
        frameKey,
        context,
        blank: location.href === "about:blank" && !document.body?.firstChild,
        failed: location.protocol === "chrome-error:" || (/^http/.test(location.protocol) && !cwac.page.isParsed()),
        status: location.protocol === "chrome-error:" ? 0 : (performance.getEntriesByType("navigation")[0]?.responseStatus ?? 0),
        embedded: embeddedPages(roots),
        customElements: roots.some((root) => [...root.querySelectorAll("*")].some((e) => e.localName.includes?.("-"))),
        frames: frames.map(({ frameSelector, frameContext }) => {
          const element = axe.utils.shadowSelect(frameSelector);
          return { reference: refer(element), context: frameContext, expected: element.hasAttribute("src") && element.src !== "about:blank" };
        }),
      };
    },
    run(context, request, internals) {
      useInternals(internals);
      const options = runOptions(cwac.rulesWithWork(chooseRules(request)));
      const finish = (results) => axe.finishRun([{ results, frames: [] }], options);
      return cwac.withThinGrid(() => runRules(context, options, finish), (results) => results);
    },
    runPartial(context, request, internals) {
      useInternals(internals);
      const options = runOptions(chooseRules(request));
      const serializer = axe.utils.nodeSerializer;
      const finish = (results, frames) => ({
        results: serializer.mapRawResults(results),
        frames: frames.map(({ node }) => serializer.toSpec(node)),
        environmentData: {}, // finishRun looks for this in the first result, and our reporter reads none of it.
      });
      return cwac.withThinGrid(() => runRules(context, options, finish), ({ results }) => results);
    },
    finishRun: (partials, request) => axe.finishRun(partials, runOptions(chooseRules(request))),
    describe: (references, options) => cwac.elements.describe(references.map(elementOf), options),
    elementOf,
    get undecidedContrast() {
      return undecided?.size === windowSize() ? undecided.elements : undefined;
    },
  };
})();
