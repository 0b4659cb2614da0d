// Brings an element into view and outlines it, for a picture.
cwac.point = async (target, spaced) => {
  await cwac.zoom.resized();
  if (spaced) cwac.zoom.space();
  const { element } = cwac.elements.locate(target);
  element?.style.setProperty("outline", "2px dashed magenta", "important");
  cwac.page.finishAnimations();
  const box = element?.getBoundingClientRect();
  if (box && (box.bottom > innerHeight || box.top < 0)) {
    element.scrollIntoView({ block: box.height > innerHeight ? "start" : "center", behavior: "instant" });
    scrollTo({ left: 0, behavior: "instant" });
  }
};
