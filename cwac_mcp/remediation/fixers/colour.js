// Fixes for contrast: the nearest colour of the same hue and saturation that passes.
(() => {
  const { add, plan, restyle, ruleText, valuesWith } = cwac.fixers;
  const STEPS = 1000;

  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function rgbOf(colour) {
    pen.clearRect(0, 0, 1, 1);
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
  }
  const hexOf = (rgb) => `#${rgb.map((part) => part.toString(16).padStart(2, "0")).join("")}`;
  const ratio = (a, b) =>
    axe.commons.color.getContrast(new axe.commons.color.Color(...a, 1), new axe.commons.color.Color(...b, 1));

  // The colour with HSL lightness `to`. Each channel keeps its place between the darkest and the brightest.
  function withLightness(rgb, to) {
    const from = (Math.max(...rgb) + Math.min(...rgb)) / 510;
    const room = (lightness) => 1 - Math.abs(2 * lightness - 1);
    const scale = room(from) ? room(to) / room(from) : 0;
    return rgb.map((part) => Math.round(255 * to + (part - 255 * from) * scale));
  }

  function nearestPassing(rgb, passes) {
    const from = (Math.max(...rgb) + Math.min(...rgb)) / 510;
    for (let step = 0; step <= STEPS; step++) {
      const tries = [from - step / STEPS, from + step / STEPS].map((to) =>
        withLightness(rgb, Math.min(1, Math.max(0, to))),
      );
      const found = tries.find(passes);
      if (found) return found;
    }
    return null;
  }

  // A colour of `colour`'s hue with this much contrast against `background`, as hex, or null.
  function passingColour(colour, background, required) {
    const behind = rgbOf(background);
    const found = nearestPassing(rgbOf(colour), (rgb) => ratio(rgb, behind) > required + 0.005);
    return found && hexOf(found);
  }

  function fadedBy(element) {
    const faded = [];
    for (let up = element; up; up = up.parentElement) if (getComputedStyle(up).opacity < 1) faded.push(up);
    return faded;
  }

  // The selector of the page's own rule that gives the element its colour. Changing that mends its like as well.
  function sourceSelector(element, hex) {
    const root = element.getRootNode();
    const rulesOf = (sheet) => {
      try {
        return [...sheet.cssRules].flatMap((rule) => (rule.styleSheet ? rulesOf(rule.styleSheet) : [rule]));
      } catch {
        return []; // It is from another origin.
      }
    };
    const own = `${rgbOf(getComputedStyle(element).color)}`;
    const selectors = [...root.styleSheets, ...root.adoptedStyleSheets]
      .flatMap(rulesOf)
      .filter(
        (rule) =>
          rule.selectorText &&
          rule.style.color &&
          (rule.style.color.includes("var(") || `${rgbOf(rule.style.color)}` === own),
      )
      .flatMap(({ selectorText }) => (/[("]/.test(selectorText) ? selectorText : selectorText.split(", ")))
      .filter((selector) => !selector.includes("|") && element.closest(selector));
    const takes = (selector) =>
      hexOf(rgbOf(valuesWith(element, ruleText(selector, { color: hex }), ["color"]))) === hex;
    return selectors.slice(-8).findLast(takes);
  }

  // `foreground` and `background` are as they are drawn, after any transparency.
  function recolour(element, { foreground, background, required, uneven }, pseudo = "") {
    const style = getComputedStyle(element, pseudo);
    const property =
      element instanceof SVGElement
        ? "fill"
        : style.webkitTextFillColor === style.color
          ? "color"
          : "-webkit-text-fill-color";
    const faded = fadedBy(element);
    const hex = passingColour(foreground, background, required);
    const figures = (colour, behind) =>
      `${(Math.floor(ratio(rgbOf(colour), rgbOf(behind)) * 100) / 100).toFixed(2)}:1, where ${required}:1 is needed`;
    const change = (declarations) => (patch) => {
      for (const one of faded) restyle(patch, one, { opacity: "1" });
      restyle(patch, element, { ...declarations, ...(pseudo && style.opacity < 1 && { opacity: "1" }) }, { pseudo });
    };
    const summary =
      hex &&
      `Change the text from ${foreground} to ${hex}${faded.length ? ", at full opacity" : ""}. On ${background} that is ${figures(hex, background)}.`;
    const shared =
      hex && !pseudo && !faded.length && property === "color" && !element.style.color && sourceSelector(element, hex);
    // Over a picture or a gradient, `background` is only one of the colours behind the text.
    const bolder = [1.15, 1.5]
      .map((margin) => uneven && passingColour(foreground, background, required * margin))
      .filter(Boolean);
    const underlined = element.closest("a[href]") && { "text-decoration": "underline" };

    // On a middle tone no text colour reaches 7:1, and on a picture none is sure to pass. The background changes too.
    const ink =
      hex ?? (ratio([0, 0, 0], rgbOf(background)) > ratio([255, 255, 255], rgbOf(background)) ? "#000000" : "#ffffff");
    const paper = passingColour(background, ink, required);
    const plainBackground = {
      [property]: ink,
      background: paper,
      ...(style.textShadow !== "none" && { "text-shadow": "none" }),
    };
    return [
      shared &&
        plan(
          `${summary} Make the change in the page's own rule for this selector.`,
          (patch) => patch.addCss(element, ruleText(shared, { color: hex })),
          { newColour: hex },
        ),
      hex && plan(summary, change({ [property]: hex })),
      hex &&
        underlined &&
        plan(
          `${summary} Underline the link, to set it apart from the text around it.`,
          change({ [property]: hex, ...underlined }),
        ),
      bolder.map((colour) =>
        plan(
          `Change the text from ${foreground} to ${colour}. On ${background} that is ${figures(colour, background)}.`,
          change({ [property]: colour }),
        ),
      ),
      paper &&
        plan(`Show the text in ${ink} on a plain ${paper}. That is ${figures(ink, paper)}.`, change(plainBackground)),
    ];
  }

  add("color-contrast color-contrast-enhanced", ({ element, rule, checks, evidence }) => {
    const { fgColor, bgColor, shadowColor, expectedContrastRatio } = checks[rule] ?? {};
    if (evidence.foreground && evidence.background) return recolour(element, evidence);
    if (!fgColor || !bgColor) return [];
    return recolour(element, {
      foreground: fgColor,
      background: shadowColor ?? bgColor,
      required: parseFloat(expectedContrastRatio),
    });
  });

  Object.assign(cwac.fixers, { recolour, passingColour });
})();
