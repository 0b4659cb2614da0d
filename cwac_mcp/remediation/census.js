// What people can see, hear and use of a page. A patch that leaves them with less has hidden a fault, not mended it.
(() => {
  const { dom, aria, text } = axe.commons;
  const { GESTURES } = cwac.patches;
  const PICTURES = "img, svg, canvas, video, iframe, object, embed, input[type=image]";
  const CONTROLS = "a[href], area[href], button, input, select, textarea, summary";
  const FIELDS = "select, textarea, input:not([type=button], [type=submit], [type=reset], [type=image], [type=hidden])";
  const DISABLED = "[aria-disabled=true i]";
  const SMALLEST_TEXT_PX = 5;
  // The fault that these rules find may be the role itself.
  const MAY_LOSE_ROLE = /^(nested-interactive|aria-(allowed-role|required-(children|parent)))$/;

  // What the right fix for a rule may take away.
  const MAY_LOSE = {
    "aria-hidden-focus": ["tab stops", "working controls"],
    "focus-on-aria-hidden": ["tab stops", "working controls"],
    "focus-on-invisible": [
      "tab stops",
      "working controls",
      "content for screen readers",
      "text for screen readers",
      "the element",
    ],
    "nested-interactive": ["tab stops"],
    "aria-text": ["tab stops"],
    "presentation-role-conflict": ["tab stops"],
    "meta-refresh": ["the element"],
    "meta-refresh-no-exceptions": ["the element"],
  };

  const isHeard = (element) => dom.isVisibleToScreenReaders(element);
  const isSeen = (element) => dom.isVisibleOnScreen(element);
  const hasRoom = (box) => box.width > 1 && box.height > 1 && box.right + scrollX > 0 && box.bottom + scrollY > 0;

  function isReadable(node, parent) {
    const { fontSize, webkitTextFillColor, contentVisibility } = getComputedStyle(parent);
    if (contentVisibility === "hidden") return false;
    if (!isSeen(parent) || parseFloat(fontSize) < SMALLEST_TEXT_PX || /^rgba.*, 0\)$/.test(webkitTextFillColor))
      return false;
    const range = new Range();
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect();
    return hasRoom(box) && box.height >= SMALLEST_TEXT_PX;
  }

  // Whether it may fade or cut away what it holds, in a way that axe does not see.
  function veils(element) {
    const { filter, maskImage, overflowY } = getComputedStyle(element);
    const slit = /hidden|clip/.test(overflowY) && element.offsetHeight > 0 && element.offsetHeight < SMALLEST_TEXT_PX;
    return slit || maskImage !== "none" || /(opacity|blur|brightness|contrast|invert|url)\(/.test(filter);
  }

  // Text that is disabled, or that labels something disabled, passes the contrast rules in any colour.
  function needsContrast({ actualNode: element }) {
    const off = `:disabled, ${DISABLED}`;
    if (element.closest(off) || element.closest("label")?.control?.matches(off)) return false;
    const labels = (other) => other.ariaLabelledByElements?.some((label) => label.contains(element));
    return ![...element.getRootNode().querySelectorAll(`[aria-labelledby]:is(${off})`)].some(labels);
  }

  // A picture that did not load takes its size from its alt text.
  const isDrawn = (element) =>
    isSeen(element) && (element.naturalWidth === 0 || hasRoom(element.getBoundingClientRect()));

  // Needs axe's tree. With `mayReword`, the words inside `subject` count only as being there.
  function take(scope, subject, { rule, mayReword, markup }) {
    const counts = new Map();
    const count = (kind, what = "") => counts.set(`${kind}\n${what}`, (counts.get(`${kind}\n${what}`) ?? 0) + 1);
    (function walk({ actualNode: node, children, parent }, inSubject, veiled) {
      if (node.nodeType === Node.TEXT_NODE) {
        const words = node.data.toLowerCase().match(/[\p{L}\p{N}]+/gu);
        if (!words) return;
        const readable = isReadable(node, parent.actualNode);
        const kinds = [
          readable && "visible text",
          readable && !veiled && "text with no filter, mask or clip",
          readable && markup && rule.includes("contrast") && needsContrast(parent) && "text that is held to the rule",
          isHeard(parent.actualNode) && "text for screen readers",
        ];
        for (const kind of kinds.filter(Boolean)) {
          if (inSubject && mayReword) counts.set(`${kind}\n<>`, 1);
          else for (const word of words) count(kind, word);
        }
        return;
      }
      veiled ||= veils(node);
      for (const name of node.getAttributeNames().filter((name) => GESTURES.test(name)))
        count("event handlers", node.getAttribute(name));
      const address = node.matches("a, area") && node.getAttribute("href");
      if (address && !/^\s*(#|javascript:)/i.test(address)) count("links", address);
      if (node.matches(PICTURES)) {
        const source = node.matches("img") && node.getAttribute("src");
        if (isDrawn(node)) count("visible pictures", source);
        if (isHeard(node) && (node === subject || !node.matches("svg"))) count("content for screen readers", source);
      }
      if (node.matches(CONTROLS) && isDrawn(node)) count("visible controls");
      if (node.matches(CONTROLS) && dom.isFocusable(node) && !node.closest(DISABLED))
        count("working controls");
      if (node.matches(FIELDS) && !node.readOnly) count("fields that take a value");
      if (node.matches(`${CONTROLS}, [tabindex]`) && dom.isInTabOrder(node)) count("tab stops");
      if (node.closest(DISABLED))
        counts.set("enabled content\n", (counts.get("enabled content\n") ?? 0) - 1);
      for (const child of children) walk(child, inSubject || node === subject, veiled);
    })(axe.utils.getNodeFromTree(scope) ?? axe._tree[0], false, false);
    counts.set("enabled content\n", counts.get("enabled content\n") ?? 0);

    const present = subject.isConnected && axe.utils.getNodeFromTree(subject);
    if (present) count("the element");
    if (present && isSeen(subject) && subject.checkVisibility()) count("the element", "seen");
    if (present && isHeard(subject)) count("the element", "heard");
    return { counts, role: present && aria.getRole(subject), name: present && text.accessibleText(subject).trim() };
  }

  // Why the patch is no fix, or null. A rule that asks for a name is met only by a name, or by marking an <img> as decoration.
  function loss(before, after, rule, subject) {
    const lost = [...before.counts]
      .filter(([key, count]) => (after.counts.get(key) ?? 0) < count)
      .map(([key]) => key.split("\n")[0]);
    const kinds = [...new Set(lost)].filter((kind) => !MAY_LOSE[rule]?.includes(kind));
    if (kinds.includes("the element")) return "it hides or removes the element, and that is no fix";
    if (kinds.length) return `it hides, removes or disables content (${kinds.join(", ")}), and that is no fix`;
    const isWidget = (role) => !!role && /^(widget|composite)$/.test(aria.getRoleType(role));
    if (isWidget(before.role) && !isWidget(after.role) && !subject.matches(CONTROLS) && !MAY_LOSE_ROLE.test(rule))
      return `it takes away the ${before.role} role, so that a screen reader no longer finds a control there`;
    if (!/(-name|-alt|^label|^frame-title|^empty-heading)$/.test(rule) || /^(image-redundant|table)/.test(rule))
      return null;
    if (subject.localName === "img" && /^(none|presentation)$/.test(after.role)) return null;
    const sameKind = after.role === before.role || subject.matches(CONTROLS);
    if (before.role && !sameKind) return "it changes what the element is, so that the rule no longer looks at it";
    return after.name || subject.matches("area") ? null : "the element still has no accessible name";
  }

  cwac.census = { take, loss };
})();
