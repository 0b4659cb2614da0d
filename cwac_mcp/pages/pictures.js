// Where elements are, for a picture of them.
(() => {
  let scrolled = [];

  cwac.pictures = {
    // Each target's box in this document's viewport. For a target inside a frame, the frame's content box and the rest.
    boxes: (targets) =>
      targets.map((target) => {
        const { element, rest } = cwac.elements.locate(target);
        if (!element) return null;
        const { x, y, width, height } = element.getBoundingClientRect();
        if (!rest) return { x, y, width, height, rest };
        const { paddingLeft, paddingTop } = getComputedStyle(element);
        const [left, top] = [element.clientLeft + parseFloat(paddingLeft), element.clientTop + parseFloat(paddingTop)];
        return { x: x + left, y: y + top, width, height, rest };
      }),
    view: () => ({
      x: scrollX,
      y: scrollY,
      width: innerWidth,
      height: innerHeight,
      pageHeight: document.documentElement.scrollHeight,
    }),
    scrollTo(target) {
      const { element } = cwac.elements.locate(target);
      for (let up = element; up; up = up.assignedSlot ?? up.parentElement ?? up.getRootNode().host) {
        scrolled.push([up, up.scrollLeft, up.scrollTop]);
      }
      element?.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
    },
    scrollBack() {
      for (const [element, left, top] of scrolled.splice(0).reverse())
        element.scrollTo({ left, top, behavior: "instant" });
    },
  };
})();
