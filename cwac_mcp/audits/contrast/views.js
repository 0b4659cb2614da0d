// Shows a list of elements one screenful at a time, so that one picture serves many.
(() => {
  const { all, style, holds, boxOf, area, meet, viewport, clipOf, pinned, painted, reveal, grow } = cwac.geometry;
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  // Red, green, blue and alpha, from a colour in any of CSS's notations.
  function rgba(colour) {
    const [, plain] = /^rgba?\((.*)\)$/.exec(colour) ?? [];
    if (plain) return [...plain.split(",").map(Number), 1].slice(0, 4);
    pen.clearRect(0, 0, 1, 1);
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data].map((level, channel) => (channel === 3 ? level / 255 : level));
  }

  function requiredRatio({ fontSize, fontWeight }) {
    const points = Math.round(parseFloat(fontSize) * 7.5) / 10;
    return points >= 18 || (points >= 14 && fontWeight >= 700) ? 3 : 4.5;
  }

  // A banner or a dialog's backdrop would be measured in place of the page. One that is behind the page does no harm.
  let overlays;
  function findOverlays() {
    const draws = ({ backgroundColor, backgroundImage, backdropFilter }) =>
      rgba(backgroundColor)[3] > 0 || backgroundImage !== "none" || backdropFilter !== "none";
    const inFront = (each) => pinned(each) && !(style(each).zIndex < 0) && painted(each);
    overlays = all("body *")
      .filter(inFront)
      .flatMap((each) => [each, ...each.querySelectorAll("*")].filter((part) => draws(style(part))));
  }
  function unveiled(element, box) {
    if (all(":modal").some((modal) => !holds(modal, element))) return false;
    const over = (overlay) => {
      const shared = meet(boxOf(overlay), box);
      if (!area(shared) || holds(overlay, element)) return false;
      const stack = cwac.geometry.stackAt(...cwac.geometry.middle(shared));
      return !stack.includes(element) || !(stack.indexOf(overlay) > stack.indexOf(element));
    };
    return !overlays.some(over);
  }

  // Scrolls to the first of `waiting`, and takes from that set each element that `boxesOf` then finds in view.
  // An element that stays out of view on its own turn is dropped.
  async function next(waiting, boxesOf) {
    if (!overlays) findOverlays();
    for (const first of waiting) {
      if (!boxesOf(first).length) {
        first.scrollIntoView({ block: "start", inline: "nearest", behavior: "instant" });
        scrollBy({ top: Math.min(0, boxOf(first)[1] - innerHeight / 8), behavior: "instant" });
      }
      if (!boxesOf(first).length) reveal(first);
      if (!boxesOf(first).length) {
        waiting.delete(first);
        continue;
      }
      // Scripts restyle a page as it scrolls, and images load as they come near.
      if (document.querySelector("script, [loading=lazy]")) {
        await Promise.race([new Promise(requestAnimationFrame), cwac.hold.sleep(200)]);
        const near = [...document.images].filter((image) => !image.complete && area(meet(boxOf(image), viewport())));
        await Promise.race([Promise.allSettled(near.map((image) => image.decode())), cwac.hold.sleep(2000)]);
        await cwac.hold.rest();
      }
      const inSight = [...waiting].filter((each) => area(meet(boxOf(each), viewport())));
      const found = inSight.map((each) => [each, boxesOf(each)]).filter(([, boxes]) => boxes.length);
      for (const done of [first, ...found.map(([each]) => each)]) waiting.delete(done);
      if (!found.length) continue;
      const sides = [0, 1, 2, 3].map((side) => found.flatMap(([, boxes]) => boxes.map((box) => box[side])));
      const clip = clipOf(
        grow(
          sides.map((values, side) => (side < 2 ? Math.min : Math.max)(...values)),
          4,
        ),
      );
      const corner = [clip.x - scrollX, clip.y - scrollY];
      const within = (box) => box.map((edge, side) => edge - corner[side % 2]);
      return { clip, found: found.map(([each, boxes]) => [each, boxes.map(within)]) };
    }
    return null;
  }

  cwac.views = { rgba, requiredRatio, unveiled, next, reset: () => void (overlays = null) };
})();
