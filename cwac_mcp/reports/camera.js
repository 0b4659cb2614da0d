// Brings an issue's element into view.
(() => {
  const MAX_CANDIDATES = 2000;
  let candidates = [];

  cwac.camera = {
    // The HTML of what is at the target now, and of the other elements of its kind, in case it has moved.
    candidates(target, tag) {
      const there = target ? cwac.elements.locate(target).element : null;
      candidates = [there, ...[...document.getElementsByTagName(tag)].slice(0, MAX_CANDIDATES)];
      return candidates.map((element) => (element ? axe.utils.getElementSource(element) : ""));
    },
    getTarget: (index) => cwac.elements.describe([candidates[index]], { ignore: [] })[0].target,
    show(index) {
      const element = candidates[index];
      const tall = element.getBoundingClientRect().height > innerHeight / 2;
      element.scrollIntoView({ block: tall ? "start" : "center", inline: "nearest", behavior: "instant" });
      if (tall) scrollBy({ top: -40, behavior: "instant" });
    },
  };
})();
