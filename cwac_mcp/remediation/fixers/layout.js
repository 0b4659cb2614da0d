// Fixes for size, spacing and the look of links.
(() => {
  const { add, setting, styling, selectorOf, isBlank, isElement } = cwac.fixers;
  const TARGET_PX = 24;

  add("link-in-text-block", ({ element }) => {
    const underline = { "text-decoration": "underline" };
    const inParagraph = element.matches("p a") && !element.style.textDecorationLine;
    return [
      inParagraph && styling("Underline the links in paragraphs.", element, underline, { selector: "p a[href]" }),
      styling("Underline the link.", element, underline),
      styling("Underline the link, and make it bold.", element, { ...underline, "font-weight": "700" }),
    ];
  });

  // A selector for every link like this one in its list, if each item is just a link.
  function fellowsOf(element) {
    const steps = [element.localName];
    let item = element;
    do {
      item = item.parentElement;
      if (!item || steps.length > 3 || [...item.childNodes].some((node) => !isBlank(node) && !isElement(node)))
        return null;
      steps.unshift(item.localName);
    } while (!item.matches("li, dt"));
    let list = item.parentElement;
    while (list?.parentElement?.closest("ul, ol, dl")) list = list.parentElement.closest("ul, ol, dl");
    return list && `${selectorOf(list)} ${steps.join(" > ")}`;
  }

  add("target-size", ({ element }) => {
    const { display, position } = getComputedStyle(element);
    const { width, height } = element.getBoundingClientRect();
    const size = {
      ...(display === "inline" && { display: "inline-block" }),
      ...(width < TARGET_PX && { "min-width": `${TARGET_PX}px` }),
      ...((height < TARGET_PX || display === "inline") && { "min-height": `${TARGET_PX}px` }),
    };
    const summary = `Make the target at least ${TARGET_PX} by ${TARGET_PX} pixels`;
    const fellows = Object.keys(size).length > 0 && !element.hasAttribute("style") && fellowsOf(element);
    return [
      fellows && styling(`${summary}, and the others in its list.`, element, size, { selector: fellows }),
      Object.keys(size).length > 0 && styling(`${summary}.`, element, size),
      styling(`${summary}, with room around it.`, element, { ...size, margin: `${TARGET_PX / 2}px` }),
      styling(`${summary}, above what covers it.`, element, {
        ...size,
        ...(position === "static" && { position: "relative" }),
        "z-index": "1000",
      }),
    ];
  });

  add("avoid-inline-spacing", ({ element }) => {
    const style = element
      .getAttribute("style")
      .replace(/((?:line-height|(?:letter|word)-spacing)\s*:[^;!]*?)\s*!\s*important/gi, "$1");
    return setting("Drop !important from the spacing, so that people can set their own.", element, { style });
  });
})();
