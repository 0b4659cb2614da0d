// Fixes for the findings of the keyboard, contrast, zoom and content audits. A fault in a script gets guidance only.
(() => {
  const { add, plan, setting, styling, worded, restyle, selectorOf, ruleText, idOf, shownText, renaming } = cwac.fixers;
  const {
    recolour,
    passingColour,
    labelField,
    matchNameToLabel,
    byAttribute,
    setLanguage,
    setPurpose,
    asHeading,
    addHeaders,
  } = cwac.fixers;

  function backdrop(element) {
    for (let up = element.parentElement; up; up = up.parentElement) {
      const { backgroundColor } = getComputedStyle(up);
      if (backgroundColor.startsWith("rgb(")) return backgroundColor;
    }
    return "#ffffff";
  }

  add(
    "rendered-text-contrast",
    ({ element, evidence }) => evidence.foreground && recolour(element, { ...evidence, uneven: true }),
  );
  add(
    "placeholder-contrast",
    ({ element, evidence }) => evidence.foreground && recolour(element, evidence, "::placeholder"),
  );
  add("field-boundary-contrast", ({ element, evidence }) => {
    const colour = evidence.foreground && passingColour(evidence.foreground, evidence.background, evidence.required);
    const summary = `Give the field a border of ${colour}.`;
    return (
      colour && [
        styling(summary, element, { "border-color": colour }),
        styling(summary, element, { border: `1px solid ${colour}` }),
      ]
    );
  });

  add("focus-not-visible focus-indicator-contrast", ({ element }) => {
    const colour = passingColour("#005fcc", backdrop(element), 3.2);
    const ring = (offset, flag) =>
      plan(`Show a ${colour} outline on keyboard focus.`, (patch) => {
        const declarations = { outline: `2px solid ${colour}`, "outline-offset": offset };
        patch.addCss(element, ruleText(`${selectorOf(element)}:focus-visible`, declarations, flag));
      });
    return [ring("2px", ""), ring("2px", " !important"), ring("-2px", " !important")];
  });

  add("focus-on-invisible", ({ element }) =>
    setting("Take it out of the tab order while it is out of sight.", element, { tabindex: "-1" }),
  );
  add("focus-order", ({ element }) => {
    const jumpers = [...element.getRootNode().querySelectorAll("[tabindex]")].filter((one) => one.tabIndex > 0);
    return (
      jumpers.length > 0 &&
      plan("Let each control take its turn in the page's order.", (patch) =>
        jumpers.forEach((one) => patch.set(one, "tabindex", "0")),
      )
    );
  });
  add("focus-obscured", () => {
    const bars = [...document.querySelectorAll("body *")]
      .filter((one) => /fixed|sticky/.test(getComputedStyle(one).position))
      .map((one) => one.getBoundingClientRect());
    const room = (atEdge) => `${Math.ceil(Math.max(0, ...bars.filter(atEdge).map(({ height }) => height))) + 8}px`;
    const padding = {
      "scroll-padding-top": room(({ top }) => top < innerHeight / 2),
      "scroll-padding-bottom": room(({ top }) => top >= innerHeight / 2),
    };
    const root = document.documentElement;
    return [
      styling("Keep what is scrolled into view clear of the fixed bars.", root, padding),
      styling("Keep what is scrolled into view clear of the fixed bars, and leave room for them.", root, {
        ...padding,
        "padding-bottom": padding["scroll-padding-bottom"],
      }),
    ];
  });
  add("control-not-focusable control-not-operable", ({ element }) => [
    element.matches("div, span, a:not([href])") &&
      element.hasAttribute("onclick") &&
      renaming("Make it a <button>, which the keyboard can reach and press.", element, "button", {
        type: "button",
        role: null,
        tabindex: null,
      }),
    element.tabIndex < 0 &&
      element.hasAttribute("tabindex") &&
      setting("Put it back in the tab order.", element, {
        tabindex: element.matches("a[href], button, input, select, textarea") ? null : "0",
      }),
  ]);
  add(
    "focus-removed",
    ({ element }) =>
      /blur/.test(element.getAttribute("onfocus")) &&
      setting("Remove the handler that drops focus.", element, { onfocus: null }),
  );
  add(
    "password-paste-blocked",
    ({ element }) => element.hasAttribute("onpaste") && setting("Let people paste.", element, { onpaste: null }),
  );

  add("alt-file-name alt-placeholder logo-hidden", ({ element, text }) => {
    const name = element.matches("img, area, input") ? "alt" : "aria-label";
    return worded(text, "what the picture shows", "Say what the picture shows.", (patch, words) =>
      patch.setAll(element, {
        "aria-hidden": null,
        "aria-label": null,
        ...(element.matches("img") && { role: null }),
        [name]: words,
      }),
    );
  });
  add("title-placeholder", ({ text }) =>
    worded(
      text,
      "the page's subject, then the site's name",
      "Give the page a title that says what it is.",
      (patch, words) => patch.setText(document.querySelector("title"), words),
    ),
  );
  add("link-purpose-vague label-vague", ({ element, text }) => {
    const holder = element.labels?.[0] ?? element;
    const needs = element.labels ? "what to enter in the field" : "where the link leads";
    return [
      !holder.firstElementChild &&
        shownText(holder) &&
        worded(text, needs, "Reword it.", (patch, words) => patch.setText(holder, words)),
      byAttribute(element, text, "aria-label", needs),
    ];
  });
  add("frame-name-shared", ({ element, text }) => byAttribute(element, text, "title", "what this frame holds"));

  add("placeholder-only-label label-not-associated", labelField);
  add("field-label-not-in-name", matchNameToLabel);
  add("autocomplete-missing", setPurpose);
  add("lang-page-mismatch lang-part-mismatch lang-change-unmarked", (issue) =>
    setLanguage({ ...issue, language: issue.evidence.language ?? issue.language }, []),
  );
  add("heading-unmarked", asHeading);
  add("table-headers-missing", addHeaders);
  add("layout-table-headers", ({ element }) =>
    plan("Remove the header markup from this lay-out table.", (patch) => {
      const table = element.closest("table");
      patch.set(table, "summary", null);
      for (const cell of [...table.rows].flatMap((row) => [...row.cells]))
        if (cell.matches("th")) patch.rename(cell, "td", { scope: null });
    }),
  );
  add("autoplay-no-control", ({ element }) =>
    setting("Give it controls, and let people start it.", element, { autoplay: null, controls: "" }),
  );
  add("motion-no-pause", ({ element }) =>
    element.matches("video")
      ? setting("Give it controls.", element, { controls: "" })
      : styling("Stop the animation.", element, { animation: "none" }),
  );

  add("group-name-missing", ({ element, text }) => {
    const choices = [
      ...(element.matches("input") ? element.getRootNode() : element).querySelectorAll("[type=radio], [type=checkbox]"),
    ];
    const sample = element.matches("input")
      ? element
      : choices.find((one) => choices.some((other) => other !== one && other.name === one.name));
    const members = choices.filter((one) => !sample || one.name === sample.name);
    let box = members[0]?.parentElement;
    while (box && !members.every((member) => box.contains(member))) box = box.parentElement;
    if (!box) return [];
    const role = members.every((member) => member.type === "radio") ? "radiogroup" : "group";
    const partOf = (member) => [...box.childNodes].find((node) => node.contains(member));
    const parts = members
      .flatMap((member) => [member, ...(member.labels ?? [])])
      .map(partOf)
      .filter(Boolean);
    const nodes = [...box.childNodes];
    const places = parts.map((part) => nodes.indexOf(part));
    const run = parts.length ? nodes.slice(Math.min(...places), Math.max(...places) + 1) : [];
    const question = text === null && (run[0]?.previousElementSibling ?? box.previousElementSibling);
    const asks =
      question &&
      !question.matches("input, :has(input)") &&
      shownText(question).length > 0 &&
      shownText(question).length < 160;
    const group = (patch) =>
      box.matches("fieldset, [role$=group]") || !run.length ? box : patch.wrap(run, "div", { role });
    return [
      asks &&
        plan("Group the choices, and name the group by the text before them.", (patch) =>
          patch.set(group(patch), "aria-labelledby", idOf(patch, question, "question")),
        ),
      worded(text, "the question that the choices answer", "Group the choices, and name the group.", (patch, words) =>
        patch.set(group(patch), "aria-label", words),
      ),
    ];
  });

  function clipperOf(element) {
    for (let up = element; up; up = up.parentElement) if (/hidden|clip/.test(getComputedStyle(up).overflow)) return up;
    return element;
  }

  add(
    "zoom-text-clipped spacing-text-clipped reflow-text-clipped zoom-text-overlap spacing-text-overlap",
    ({ element }) => {
      const box = clipperOf(element);
      const grows = { height: "auto", "max-height": "none" };
      const wraps = { "white-space": "normal", "overflow-wrap": "anywhere" };
      const summary = "Let the box grow with its text.";
      return [
        styling(summary, box, grows),
        plan(
          "Let the text wrap, and the box grow with it.",
          (patch) => (restyle(patch, box, { ...grows, ...wraps }), box !== element && restyle(patch, element, wraps)),
        ),
        element.parentElement && styling(summary, element.parentElement, grows),
      ];
    },
  );
  add("zoom-text-fixed-size", ({ element }) => {
    const rem =
      parseFloat(getComputedStyle(element).fontSize) / parseFloat(getComputedStyle(document.documentElement).fontSize);
    return styling("Size the text in rem, which follows zoom.", element, {
      "font-size": `${Number(rem.toFixed(2))}rem`,
    });
  });
  add("reflow-overflow", ({ element }) => {
    const fits = { "max-width": "100%", "min-width": "0", "box-sizing": "border-box" };
    const wraps = element.matches("pre")
      ? { "white-space": "pre-wrap" }
      : /flex/.test(getComputedStyle(element).display)
        ? { "flex-wrap": "wrap" }
        : {};
    return [
      styling("Let it shrink to the window, and its content wrap.", element, {
        ...fits,
        ...wraps,
        "overflow-wrap": "anywhere",
      }),
      styling("Let it shrink to the window, and its text wrap.", element, {
        ...fits,
        "white-space": "normal",
        "overflow-wrap": "anywhere",
      }),
    ];
  });
  add("orientation-lock css-orientation-lock", ({ element }) =>
    plan("Remove the rotation that depends on orientation.", (patch) =>
      patch.addCss(element, ruleText(selectorOf(element), { transform: "none", rotate: "none" }, " !important")),
    ),
  );
})();
