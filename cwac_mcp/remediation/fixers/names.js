// Fixes for what lacks a name. Words come from the page or from the caller, and are never made up.
(() => {
  const { add, plan, setting, worded, idOf, isElement, isBlank, shownText } = cwac.fixers;
  const FIELDS =
    "input:not([type=hidden]), select, textarea, [role=textbox], [role=combobox], [role=checkbox], [role=radio]";
  const HEADINGS = "h1, h2, h3, h4, h5, h6, [role=heading]";
  const LONGEST_LABEL = 80;

  // These outrank every other source of a name, even when they give none.
  const CLEARED = { "aria-labelledby": null, "aria-label": null };
  const isMuted = (element) => element.matches("[role=none], [role=presentation]");
  const byAttribute = (element, text, name, needs, summary = `Name it with ${name}.`) =>
    worded(text, needs, summary, (patch, words) =>
      patch.setAll(element, { ...CLEARED, ...(words && isMuted(element) && { role: null }), [name]: words }),
    );

  const PICTURE = "what the picture shows or, in a link or button, what that does";
  add("image-alt", ({ element, text }) =>
    byAttribute(
      element,
      text,
      "alt",
      `${PICTURE}. Send an empty text if it is only decoration`,
      text === "" ? "Mark the image as decoration." : "Give the image alt text.",
    ),
  );
  add("area-alt input-image-alt", ({ element, text }) =>
    byAttribute(element, text, "alt", "what it does or where it leads"),
  );
  add("role-img-alt svg-img-alt object-alt", ({ element, text }) => byAttribute(element, text, "aria-label", PICTURE));
  add("frame-title frame-title-unique", ({ element, text }) =>
    byAttribute(element, text, "title", "what the frame holds"),
  );
  add("input-button-name", ({ element, text }) => byAttribute(element, text, "value", "what the button does"));
  add("aria-meter-name aria-progressbar-name", ({ element, text }) =>
    byAttribute(element, text, "aria-label", "what it measures"),
  );
  add("landmark-unique", ({ element, text }) => [
    text === null && byHeading(element),
    byAttribute(element, text, "aria-label", "what sets this region apart from others of its kind"),
  ]);
  add("aria-dialog-name", ({ element, text }) => [
    text === null && byHeading(element),
    byAttribute(element, text, "aria-label", "what the dialog is for"),
  ]);

  function byHeading(element) {
    const heading = [...element.querySelectorAll(HEADINGS)].find(shownText);
    return (
      heading &&
      plan("Name it by its own heading.", (patch) =>
        patch.set(element, "aria-labelledby", idOf(patch, heading, "title")),
      )
    );
  }

  add(
    "link-name button-name aria-command-name aria-tab-name aria-treeitem-name aria-tooltip-name summary-name",
    ({ element, text }) => {
      const needs = element.matches("a, area, [role=link]") ? "where the link leads" : "what the control does";
      const images = element.querySelectorAll("img:not([role], [aria-hidden])");
      return [
        images.length === 1 &&
          worded(text, needs, "Give the image inside it alt text.", (patch, words) => {
            patch.setAll(element, CLEARED);
            patch.set(images[0], "alt", words);
          }),
        byAttribute(element, text, "aria-label", needs),
      ];
    },
  );

  add("empty-heading empty-table-header", ({ element, text }) =>
    worded(text, "what it heads", "Give it text.", (patch, words) =>
      patch.put(document.createTextNode(words), element),
    ),
  );

  add("document-title", ({ text }) => {
    const heading = text === null && [...document.querySelectorAll("h1")].map(shownText).find(Boolean);
    const title = [...document.querySelectorAll("title")].find((found) => found instanceof HTMLTitleElement);
    const summary = heading ? "Title the page with its main heading." : "Give the page a title.";
    return worded(heading || text, "the page's subject, then the site's name", summary, (patch, words) =>
      title
        ? patch.setText(title, words)
        : patch.put(patch.make("title", {}, words), document.head, document.head.firstChild),
    );
  });

  const isToggle = (node) =>
    isElement(node) && node.matches("[type=checkbox], [type=radio], [role=checkbox], [role=radio], [role=switch]");

  function neighbour(node, side) {
    const skipped = (next) => isBlank(next) || (isElement(next) && next.matches("br, input[type=hidden]"));
    do node = node[side];
    while (node && skipped(node));
    return node;
  }

  // The short text on one side of a field, unless it is a sentence, a heading or another field's label.
  function textBeside(field, side) {
    let node = field;
    for (let up = 0; up < 3 && !neighbour(node, side) && node.parentElement; up++) {
      node = node.parentElement;
      if (node.matches("form, fieldset, body, tr") || node.querySelectorAll(FIELDS).length > 1) return null;
    }
    const found = neighbour(node, side);
    const words = found ? shownText(found) : "";
    if (!/\p{L}/u.test(words) || words.length > LONGEST_LABEL) return null;
    const others = `${FIELDS}, ${HEADINGS}, button, legend, nav, ul, ol, table`;
    if (isElement(found) && (found.matches(`${others}, a`) || found.querySelector(others) || !found.checkVisibility()))
      return null;
    const label = isElement(found) && (found.closest("label") ?? found.querySelector("label"));
    if (label) return label.control ? null : label;
    const beyond = neighbour(found, side);
    const taken =
      side === "previousSibling" ? isToggle(beyond) : isElement(beyond) && beyond.matches(FIELDS) && !isToggle(beyond);
    return taken || (/[.!]$/.test(words) && !isToggle(field)) ? null : found;
  }

  function tie(patch, field, beside) {
    if (!field.labels) {
      const holder = isElement(beside) ? beside : patch.wrap([beside], "span");
      return patch.set(field, "aria-labelledby", idOf(patch, holder, "label"));
    }
    patch.setAll(field, CLEARED);
    const tied = { for: idOf(patch, field) };
    if (beside.localName === "label") patch.setAll(beside, tied);
    else if (beside.localName === "span") patch.rename(beside, "label", tied);
    else patch.wrap(isElement(beside) ? [...beside.childNodes] : [beside], "label", tied);
  }

  function labelField({ element, text }) {
    const sides = isToggle(element) ? ["nextSibling", "previousSibling"] : ["previousSibling"];
    const wrapper = !element.labels && element.closest("label");
    const pointing =
      element.id && !element.labels && element.getRootNode().querySelector(`label[for="${CSS.escape(element.id)}"]`);
    const after = element.nextElementSibling?.matches("label") && textBeside(element, "nextSibling");
    const beside = [pointing, wrapper, ...sides.map((side) => textBeside(element, side)), after].find(
      (node) => node && shownText(node),
    );
    const plain = (words) => words.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
    const needs = "what to enter or choose in the field";
    const empty = [...(element.labels ?? [])].find((label) => !shownText(label) && label.checkVisibility());
    return [
      beside &&
        (text === null || plain(text) === plain(shownText(beside))) &&
        plan("Tie the text beside the field to it, as its label.", (patch) => tie(patch, element, beside)),
      element.labels &&
        !(beside && text !== null) &&
        worded(text, needs, "Give the field a visible label.", (patch, words) => {
          patch.setAll(element, CLEARED);
          if (empty) return patch.put(document.createTextNode(words), empty, empty.firstChild);
          const label = patch.make("label", { for: idOf(patch, element) }, words);
          patch.put(label, element.parentNode, isToggle(element) ? element.nextSibling : element);
        }),
      byAttribute(element, text, "aria-label", needs),
    ];
  }
  add("label select-name label-title-only aria-input-field-name aria-toggle-field-name", labelField);

  function matchNameToLabel({ element, text }) {
    const shown = shownText(element.labels?.[0] ?? element) || element.value || "";
    const name = axe.commons.text.accessibleText(element);
    const longer = name.split(" ").length > shown.split(" ").length + 1;
    const named = (label) => ({ ...CLEARED, "aria-label": label });
    if (text) return setting("Give it a name that holds its visible text.", element, named(text));
    return [
      longer && setting("Start its name with its visible text.", element, named(`${shown}: ${name}`)),
      setting("Let its visible text be its name.", element, CLEARED),
      setting("Name it with its visible text.", element, named(shown)),
    ];
  }
  add("label-content-name-mismatch", matchNameToLabel);

  add("image-redundant-alt", ({ element }) =>
    setting("Empty the alt text, which repeats the text beside it.", element, { alt: "" }),
  );
  add("form-field-multiple-labels", ({ element }) =>
    plan("Name the field by all of its labels.", (patch) => {
      patch.set(element, "aria-labelledby", [...element.labels].map((label) => idOf(patch, label)).join(" "));
    }),
  );

  Object.assign(cwac.fixers, { labelField, matchNameToLabel, byAttribute, HEADINGS });
})();
