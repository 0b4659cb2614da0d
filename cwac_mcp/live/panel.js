// The in-page results panel. It parses no markup and has no style attribute, so no policy of the page can stop it.
(() => {
  const HOST = "cwac-results-panel";
  const STEP = " >> ";
  const ELEMENTS_LISTED = 200;
  const IMPACTS = ["critical", "serious", "moderate", "minor"];

  function make(tag, properties, ...children) {
    const element = Object.assign(document.createElementNS("http://www.w3.org/1999/xhtml", tag), properties);
    element.append(...children.filter(Boolean));
    return element;
  }

  const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

  const everywhere = (selector) => cwac.page.roots().flatMap((root) => [...root.querySelectorAll(selector)]);

  function focused(root = document) {
    const element = root.activeElement;
    return element?.shadowRoot?.activeElement ? focused(element.shadowRoot) : element;
  }

  // All that is outside the topmost modal dialog is inert. That one has the focus.
  function usableParent() {
    const dialogs = everywhere("dialog:modal");
    const top = dialogs.findLast((dialog) => dialog.contains(dialog.getRootNode().activeElement)) ?? dialogs.at(-1);
    return top ?? document.documentElement;
  }

  // Through shadow roots and frames. An element in another origin's frame is stood for by that frame.
  function find(selector) {
    const frames = [];
    let root = document;
    let element = null;
    for (const part of selector.split(STEP)) {
      if (!root) return element && { element, frames, isCrossOrigin: Boolean(element.contentWindow) };
      if (element?.contentDocument) frames.push(element);
      try {
        element = root.querySelector(part);
      } catch {
        return null; // It was cut short, or had a secret taken out.
      }
      root = element?.shadowRoot ?? element?.contentDocument;
    }
    return element && { element, frames };
  }

  // Draws a box over an element, and follows it. The element itself is not changed.
  function highlighter(box, panel, status) {
    let chosen = null;
    function draw({ element, frames }) {
      let { left, top, width, height } = element.getBoundingClientRect();
      for (const frame of frames) {
        const outer = frame.getBoundingClientRect();
        left += outer.left + frame.clientLeft;
        top += outer.top + frame.clientTop;
      }
      Object.entries({ left, top, width, height }).forEach(([name, value]) => (box.style[name] = `${value}px`));
    }
    function follow(button, found) {
      if (chosen !== button || !box.isConnected) return;
      draw(found);
      requestAnimationFrame(() => follow(button, found));
    }
    function stepAside() {
      const [ours, theirs] = [panel, box].map((element) => element.getBoundingClientRect());
      const middle = theirs.left + theirs.width / 2;
      if (middle > ours.left && middle < ours.right) panel.classList.toggle("left");
    }
    return (button, selector) => {
      const found = chosen !== button && selector && find(selector);
      status.textContent = chosen === button || found ? "" : "That element is no longer in the page.";
      if (chosen) chosen.ariaPressed = "false";
      chosen = found ? button : null;
      box.togglePopover(Boolean(found));
      if (!found) return;
      button.ariaPressed = "true";
      status.textContent = found.element.checkVisibility() ? "Highlighted in the page." : "That element is hidden.";
      found.element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
      follow(button, found);
      stepAside();
    };
  }

  // Returns an element's label. The page's scripts can read the panel, so it holds only markup that they can reach.
  function getElementLabel(selector, html) {
    const found = selector && find(selector);
    if (!found) return "An element that could not be located";
    return found.isCrossOrigin ? "An element in another origin's frame" : html || selector;
  }

  function issueItem(issue, highlight) {
    const buttons = issue.elements.slice(0, ELEMENTS_LISTED).map(({ selector, html }) => {
      const button = make("button", { type: "button", className: "element", ariaPressed: "false" }, getElementLabel(selector, html));
      button.addEventListener("click", () => highlight(button, selector));
      return make("li", {}, button);
    });
    const more = issue.elementsAffected - buttons.length;
    const summary = make(
      "summary",
      {},
      make("span", { className: "title" }, issue.title),
      " ",
      make("span", { className: "facts" }, make("span", { className: `impact ${issue.impact}` }, issue.impact), " ",
        count(issue.elementsAffected, "element"), issue.wcag?.length && ` · WCAG ${issue.wcag.join(", ")}`),
    );
    const body = [make("p", {}, issue.description), make("ul", {}, ...buttons), more > 0 && make("p", {}, `And ${more} more.`)];
    return make("li", {}, make("details", {}, summary, ...body));
  }

  function show(report, styles) {
    remove();
    let before = focused();
    const host = make(HOST);
    const close = make("button", { type: "button", className: "close" }, "Close");
    const status = make("p", { role: "status" });
    const box = make("div", { className: "box", popover: "manual" });
    const panel = make("aside", { popover: "manual", tabIndex: -1, lang: "en", ariaLabel: "Accessibility results" });
    const highlight = highlighter(box, panel, status);
    const list = (issues) => make("ul", { className: "issues" }, ...issues.map((issue) => issueItem(issue, highlight)));
    const { totals, issues, needsReview, notTested } = report;
    const impacts = IMPACTS.filter((impact) => totals[impact]).map((impact) => `${totals[impact]} ${impact}`);
    const parts = [
      make("p", {}, impacts.join(", ") || "Automated checks cannot find every fault."),
      issues.length && list(issues),
      needsReview.length && make("h3", {}, "Needs review"),
      needsReview.length && list(needsReview),
      notTested && make("h3", {}, "Not tested"),
      ...(notTested ?? []).map((gap) => make("p", {}, gap)),
    ];
    const heading = make("div", { className: "top" }, make("h2", {}, count(totals.total, "accessibility issue")), close);
    panel.append(heading, make("div", { className: "body" }, ...parts), status);

    function dismiss() {
      host.remove();
      before?.focus({ preventScroll: true });
    }
    close.addEventListener("click", dismiss);
    panel.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault(); // Or a modal dialog of the page would close too.
      dismiss();
    });
    // The page's shortcuts, focus traps and click-away handlers are not meant for the panel.
    for (const type of ["keydown", "keyup", "click", "mousedown", "pointerdown", "focusin"]) {
      panel.addEventListener(type, (event) => event.stopPropagation());
    }
    // Focus stays where the user had it, since a menu may close without it. This key reaches the panel.
    addEventListener("keydown", function reach(event) {
      if (!host.isConnected) return removeEventListener("keydown", reach, true);
      if (!(event.altKey && event.shiftKey && event.code === "KeyR")) return;
      event.preventDefault();
      if (!root.activeElement) before = focused();
      place();
      panel.focus();
    }, true);
    status.textContent = "Alt+Shift+R moves here. Escape closes.";

    const sheet = new CSSStyleSheet();
    sheet.replaceSync(styles);
    const root = host.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [sheet];
    root.append(panel, box);
    // Dialogs open and close while the panel is up, and it would be hidden or inert where it was.
    function place() {
      const parent = usableParent();
      if (host.parentNode !== parent) {
        parent.append(host);
        if (parent.localName === "dialog") parent.addEventListener("close", () => host.isConnected && place(), { once: true });
      }
      panel.togglePopover(true);
    }
    place();
  }

  function remove() {
    everywhere(HOST).forEach((host) => host.remove());
  }

  cwac.panel = { show, remove };
})();
