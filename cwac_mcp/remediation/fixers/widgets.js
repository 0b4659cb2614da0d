// Fixes for how widgets are put together: what they own, what is nested in them and what takes focus.
(() => {
  const { add, plan, setting, worded, runAround, isBlank, isElement, shownText } = cwac.fixers;
  const { dropRole, giveRole, takeRole, withName, without, ariaNames } = cwac.fixers;
  const { aria, dom } = axe.commons;
  const { ariaRoles } = axe.utils.getStandards();

  const roleOf = (node) => (isElement(node) ? aria.getRole(node, { noPresentational: true }) : null);

  // Gives each child one of the roles that `role` may own, looking through wrappers that hold such a child already.
  function adoptChildren(patch, parent, role, force) {
    const owned = ariaRoles[role].requiredOwned ?? [];
    const item =
      ["row", "menuitem"].find((usual) => owned.includes(usual)) ?? owned.find((one) => !/group|separator/.test(one));
    for (const child of item ? [...parent.childNodes].filter((node) => !isBlank(node)) : []) {
      const own = roleOf(child);
      const inner =
        isElement(child) && [...child.querySelectorAll("[role]")].some((other) => owned.includes(other.role));
      if (owned.includes(own) && !/group/.test(own)) continue;
      if (!isElement(child)) patch.wrap([child], "div", { role: item });
      else if (/group/.test(own) && owned.includes(own)) adoptChildren(patch, child, role, force);
      else if (inner) patch.set(child, "role", own ? "none" : child.getAttribute("role"));
      else if (own === "listitem" && child.querySelector("a[href], button")) {
        patch.set(child, "role", "none");
        giveRole(patch, child.querySelector("a[href], button"), item);
      } else if (own && !force && /item|cell/.test(item) && !/menu|tree/.test(item))
        patch.wrap([child], "div", { role: item });
      else {
        giveRole(patch, child, item);
        adoptChildren(patch, child, item, force);
      }
    }
  }

  add("aria-required-children", ({ element }) => {
    const role = aria.getExplicitRole(element);
    const summary = `Give its children the roles that a ${role} must hold.`;
    const shed = (patch) => {
      const owned = [...element.querySelectorAll("[role]")].filter((child) =>
        aria.requiredContext(child.role)?.includes(role),
      );
      [element, ...owned].forEach((one) => takeRole(patch, one));
    };
    return [
      plan(summary, (patch) => adoptChildren(patch, element, role, false)),
      plan(summary, (patch) => adoptChildren(patch, element, role, true)),
      plan(`Remove the role: what it holds does not make a ${role}.`, shed),
    ];
  });

  add("aria-required-parent", ({ element, text }) => {
    const role = aria.getExplicitRole(element);
    const context = aria.requiredContext(role);
    const wanted =
      ["menu", "table"].find((usual) => context.includes(usual)) ?? context.find((one) => !/group/.test(one));
    const parent = element.parentElement;
    const list = parent?.matches("li:not([role])") && parent.parentElement;
    const isLike = (other) => aria.requiredContext(other.role)?.includes(wanted);
    const summary = `Put it in a ${wanted}.`;
    const throughItems = (patch) => {
      for (const item of list.children) patch.set(item, "role", "none");
      return (patch.set(list, "role", wanted), list);
    };
    const plain = parent?.matches(":is(div, span, ul, ol):not([role])") && [...parent.children].every(isLike);
    return [
      list && withName(text, wanted, summary, throughItems),
      plain && withName(text, wanted, summary, (patch) => (patch.set(parent, "role", wanted), parent)),
      !plain &&
        withName(text, wanted, summary, (patch) => patch.wrap(runAround(element, isLike), "div", { role: wanted })),
      dropRole(element, `Remove the role: the element is not part of a ${wanted}.`),
    ];
  });

  const focusableIn = (element) =>
    [...element.querySelectorAll("*")].filter((inner) => axe.utils.getNodeFromTree(inner) && dom.isFocusable(inner));

  function hiddenYetFocusable({ element, text }) {
    const hidden = element.closest("[aria-hidden=true]") ?? element;
    const stops = [element, ...focusableIn(element)].filter((one) => dom.isInTabOrder(one));
    const expose = setting(
      "Remove aria-hidden: what can be seen and used must not be hidden from screen readers.",
      hidden,
      { "aria-hidden": null },
    );
    const skip = plan("Take the hidden controls out of the tab order, until they are shown.", (patch) =>
      stops.forEach((stop) => patch.set(stop, "tabindex", "-1")),
    );
    const exposeNamed = worded(
      text,
      "what the control is for",
      `${expose.summary} Give the control a name.`,
      (patch, words) => {
        expose.apply(patch);
        patch.set(stops[0], "aria-label", words);
      },
    );
    // Taking a visible control out of the tab order would only move the fault to keyboard users.
    return stops.some((stop) => dom.isVisibleOnScreen(stop)) ? [expose, stops.length === 1 && exposeNamed] : [skip];
  }
  add("aria-hidden-focus focus-on-aria-hidden", hiddenYetFocusable);
  add("aria-hidden-body", ({ element }) =>
    setting("Remove aria-hidden from the body.", element, { "aria-hidden": null }),
  );

  add("nested-interactive", ({ element }) => {
    const inner = focusableIn(element).filter(
      (one, _, all) => !all.some((other) => other !== one && other.contains(one)),
    );
    const native = inner.some((one) => dom.isNativelyFocusable(one));
    const moveOut = (patch) =>
      inner.toReversed().forEach((one) => patch.put(one, element.parentNode, element.nextSibling));
    const plainText = (patch) => inner.forEach((one) => (takeRole(patch, one), patch.set(one, "tabindex", null)));
    const handDown = (patch) => {
      const moved = ["role", ...ariaNames(element)].map((name) => [name, element.getAttribute(name)]);
      patch.setAll(inner[0], Object.fromEntries(moved));
      patch.setAll(element, { ...without(moved.map(([name]) => name)), role: "none", tabindex: null });
    };
    const wraps = inner.length === 1 && element.hasAttribute("role") && shownText(inner[0]) === shownText(element);
    return [
      wraps && plan("Move the role to the inner control, which is the one that takes focus.", handDown),
      !native && !inner.some((one) => one.role) && plan("Stop its content from taking focus.", plainText),
      !dom.isFocusable(element) &&
        element.role === "img" &&
        setting("Make it a group, which may hold controls.", element, { role: "group" }),
      plan("Move the inner control out, to stand beside this one.", moveOut),
      element.hasAttribute("role") &&
        dropRole(element, "Remove the outer role, and leave the inner control to do the work."),
    ];
  });

  add("tabindex", ({ element }) =>
    setting("Let it take its turn in the page's order.", element, {
      tabindex: element.matches("a[href], button, input, select, textarea") ? null : "0",
    }),
  );
  add("accesskeys", ({ element }) => setting("Remove the repeated access key.", element, { accesskey: null }));
  add("frame-focusable-content", ({ element, text }) => [
    setting("Let the keyboard into the frame.", element, { tabindex: null }),
    worded(text, "what the frame holds", "Let the keyboard into the frame, and give it a title.", (patch, title) =>
      patch.setAll(element, { tabindex: null, title }),
    ),
  ]);
  add("scrollable-region-focusable", ({ element, text }) =>
    setting("Make the region focusable, so that arrow keys scroll it.", element, {
      tabindex: "0",
      ...(text && { "aria-label": text, role: roleOf(element) ? element.getAttribute("role") : "region" }),
    }),
  );
})();
