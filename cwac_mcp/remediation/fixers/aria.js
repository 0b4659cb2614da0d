// Fixes for roles, states and properties. Each tries what the author seems to have meant before it takes anything away.
(() => {
  const { add, plan, setting, worded, nearest, idOf, shownText } = cwac.fixers;
  const { aria, dom, standards } = axe.commons;
  const { ariaRoles, ariaAttrs } = axe.utils.getStandards();
  const ROLES = Object.keys(ariaRoles).filter((role) => aria.isValidRole(role) && !ariaRoles[role].deprecated);
  const ROLE_WORDS = {
    ...{ header: "banner", footer: "contentinfo", nav: "navigation", aside: "complementary", sidebar: "complementary" },
    ...{ modal: "dialog", popup: "dialog", input: "textbox", textfield: "textbox", select: "listbox", btn: "button" },
    ...{ icon: "img", picture: "img", toggle: "switch", tabs: "tablist", divider: "separator", directory: "list" },
  };
  const VALUE_WORDS = { yes: "true", on: "true", 1: "true", no: "false", off: "false", 0: "false", partial: "mixed" };
  const STATE_FOR = { button: "aria-pressed", link: "aria-current", tab: "aria-selected", option: "aria-selected" };
  const CHOSEN_STATES = ["aria-pressed", "aria-selected", "aria-checked"];

  const without = (names) => Object.fromEntries(names.map((name) => [name, null]));
  const ariaNames = (element) => element.getAttributeNames().filter((name) => name.startsWith("aria-"));
  const namesIn = (data) => [...JSON.stringify(data ?? "").matchAll(/(?<=")aria-[\w-]+/g)].map(([name]) => name);
  const looksOn = (element) =>
    /\b(active|selected|checked|open|expanded|on)\b/.test(element.getAttribute("class") ?? "");

  function headingLevelAt(element) {
    const precedes = (other) => other.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;
    const previous = [...element.getRootNode().querySelectorAll(cwac.fixers.HEADINGS)].findLast(precedes);
    return previous ? Math.min(6, Number(previous.getAttribute("aria-level") ?? previous.localName[1]) + 1 || 2) : 1;
  }

  function popupOf(element) {
    const popups = "[role=listbox], [role=menu], [role=tree], [role=grid], [role=dialog], datalist";
    const owned = dom.idrefs(element, "aria-owns")[0];
    return (
      owned ??
      element.parentElement?.querySelector(popups) ??
      element.parentElement?.parentElement?.querySelector(popups)
    );
  }

  // The state that the page shows, as near as can be told.
  function startingValue(patch, element, name) {
    if (name === "aria-level")
      return `${/^h[1-6]$/.test(element.localName) ? element.localName[1] : headingLevelAt(element)}`;
    if (name === "aria-valuenow")
      return /-?\d+(\.\d+)?/.exec(shownText(element))?.[0] ?? element.getAttribute("aria-valuemin") ?? "0";
    if (name === "aria-controls") return popupOf(element) ? idOf(patch, popupOf(element), "popup") : null;
    if (name === "aria-expanded") return `${popupOf(element)?.checkVisibility() ?? looksOn(element)}`;
    return `${element.checked ?? looksOn(element)}`;
  }

  function giveRole(patch, element, role) {
    patch.set(element, "role", aria.implicitRole(element) === role ? null : role);
    const allowed = aria.allowedAttr(role);
    patch.setAll(element, without(ariaNames(element).filter((name) => !allowed.includes(name))));
    if (!element.hasAttribute("role")) return;
    for (const name of aria.requiredAttr(role).filter((name) => !element.hasAttribute(name))) {
      patch.set(element, name, startingValue(patch, element, name));
    }
  }

  function takeRole(patch, element) {
    const own = aria.implicitRole(element);
    const kept = own
      ? aria.allowedAttr(own)
      : standards.getGlobalAriaAttrs().filter((name) => !/label|roledesc/.test(name));
    patch.setAll(element, without(["role", ...ariaNames(element).filter((name) => !kept.includes(name))]));
  }
  const dropRole = (element, why = "Remove the role, so that the element has its own meaning.") =>
    plan(why, (patch) => takeRole(patch, element));

  // A role that needs a name takes the caller's words, if the element has none.
  function withName(text, role, summary, apply) {
    const needsName = ariaRoles[role].accessibleNameRequired && !ariaRoles[role].nameFromContent;
    const named = (patch, words) => patch.set(apply(patch), "aria-label", words);
    return [plan(summary, apply), needsName && worded(text, `what the ${role} is for`, summary, named)];
  }

  add("aria-roles aria-deprecated-role", ({ element, text }) => {
    const tokens = element
      .getAttribute("role")
      .toLowerCase()
      .split(/[\s,]+/);
    const meant = tokens.map((token) => ROLE_WORDS[token] ?? nearest(token, ROLES)).find(Boolean);
    const apply = (patch) => (giveRole(patch, element, meant), element);
    return [meant && withName(text, meant, `Use the role ${meant}.`, apply), dropRole(element)];
  });
  add("aria-allowed-role aria-text presentation-role-conflict", ({ element }) => [
    element.hasAttribute("role") && dropRole(element),
    setting(
      "Remove what stops the element from being decoration.",
      element,
      without(["tabindex", ...ariaNames(element)]),
    ),
  ]);

  add("aria-valid-attr", ({ element }) => {
    const unknown = ariaNames(element).filter((name) => !aria.validateAttr(name));
    const meant = unknown.map((name) => (name === "aria-role" ? "role" : nearest(name, Object.keys(ariaAttrs))));
    const respelled = unknown.flatMap((name, index) =>
      meant[index] ? [[meant[index], element.getAttribute(name)]] : [],
    );
    return [
      respelled.length > 0 &&
        setting(`Spell it ${respelled.map(([name]) => name).join(" and ")}.`, element, {
          ...without(unknown),
          ...Object.fromEntries(respelled),
        }),
      setting("Remove the attribute, which ARIA does not have.", element, without(unknown)),
    ];
  });

  function validValue(element, name) {
    const { type, values = ["true", "false"], minValue = -Infinity } = ariaAttrs[name];
    const given = element.getAttribute(name).trim();
    if (type.startsWith("idref")) {
      const ids = [...element.getRootNode().querySelectorAll("[id]")]
        .map((other) => other.id)
        .filter((id) => id !== element.id);
      const alike = (id) =>
        nearest(id, ids.filter((other) => other.replace(/\D/g, "") === id.replace(/\D/g, "")).slice(0, 2000));
      return (
        given
          .split(/[\s,]+/)
          .map(alike)
          .filter(Boolean)
          .join(" ") || null
      );
    }
    if (type === "int" || type === "decimal") {
      const number = (type === "int" ? parseInt : parseFloat)(given.replace(/^[^\d-]+/, ""));
      return Number.isNaN(number) ? null : `${Math.max(number, minValue)}`;
    }
    const word = (token) => (name === `aria-${token}` ? "true" : VALUE_WORDS[token]);
    const token = (token) => nearest(token, values) ?? values.find((value) => value === word(token));
    const tokens = given
      .toLowerCase()
      .split(/[\s,]+/)
      .map(token)
      .filter(Boolean);
    if (name === "aria-live" && /^(true|yes|on)$/i.test(given)) return "polite";
    return (type === "nmtokens" ? tokens.join(" ") : tokens[0]) || null;
  }

  add("aria-valid-attr-value", ({ element, checks }) => {
    const invalid = ariaNames(element).filter((name) => ariaAttrs[name] && !aria.validateAttrValue(element, name));
    const names = [...new Set([...invalid, ...namesIn(checks["aria-valid-attr-value"])])].filter((name) =>
      element.hasAttribute(name),
    );
    const required = aria.requiredAttr(aria.getExplicitRole(element));
    const message = "aria-errormessage" in checks && element.getAttribute("aria-errormessage");
    const mend = (valueOf) => (patch) => {
      for (const name of names)
        patch.set(
          element,
          name,
          valueOf(name) ?? (required.includes(name) ? startingValue(patch, element, name) : null),
        );
      if (message)
        patch.set(element, "aria-describedby", `${element.getAttribute("aria-describedby") ?? ""} ${message}`.trim());
    };
    const list = names.join(" and ") || "aria-errormessage";
    const kept = message || names.some((name) => required.includes(name) || validValue(element, name));
    return [
      kept &&
        plan(
          `Give ${list} a valid value.`,
          mend((name) => validValue(element, name)),
        ),
      plan(
        `Remove ${list}: no valid value can be told from the page.`,
        mend(() => null),
      ),
    ];
  });

  add("aria-allowed-attr aria-conditional-attr", ({ element, checks }) => {
    const names = [...new Set(namesIn(Object.values(checks)))].filter((name) => element.hasAttribute(name));
    if (!names.length && element.hasAttribute("aria-checked")) names.push("aria-checked");
    const role = aria.getRole(element);
    const wrong = names.find((name) => CHOSEN_STATES.includes(name));
    const right =
      STATE_FOR[role] ??
      (element.matches("[role]") && aria.requiredAttr(role).includes("aria-checked") && "aria-checked");
    return [
      wrong &&
        right &&
        right !== wrong &&
        setting(`Use ${right}, which is the state that a ${role} has.`, element, {
          ...without(names),
          [right]: element.getAttribute(wrong),
        }),
      setting(`Remove ${names.join(" and ")}, which this element does not support.`, element, without(names)),
    ];
  });

  add("aria-prohibited-attr", ({ element, checks }) => {
    const names = namesIn(checks["aria-prohibited-attr"]?.prohibited);
    const role = shownText(element) || element.querySelector("a, button, input") ? "group" : "img";
    return [
      element.matches("div, span, i") &&
        !element.hasAttribute("role") &&
        setting(`Give it the role ${role}, which can have a name.`, element, { role }),
      setting(`Remove ${names.join(" and ")}, which this element cannot have.`, element, without(names)),
    ];
  });
  add("aria-roledescription aria-braille-equivalent", ({ element }) =>
    setting(
      "Remove the description, which has nothing to stand for.",
      element,
      without(ariaNames(element).filter((name) => /braille|roledesc/.test(name))),
    ),
  );

  add("aria-required-attr", ({ element, checks }) => {
    const names = namesIn(checks["aria-required-attr"]);
    const fill = (patch) => names.forEach((name) => patch.set(element, name, startingValue(patch, element, name)));
    return plan(`Add ${names.join(" and ")}. If the value can change, your script must keep it up to date.`, fill);
  });

  Object.assign(cwac.fixers, { headingLevelAt, dropRole, giveRole, takeRole, withName, without, ariaNames });
})();
