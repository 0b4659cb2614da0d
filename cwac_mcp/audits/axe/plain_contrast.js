// Proves, far more cheaply than axe can, that an element's text has enough contrast. It never finds a fault: whatever
// it cannot prove (images, gradients, shadows, opacity, blending, pseudo-elements, overlaps) is left to axe.
(() => {
  const MARGIN = 0.02; // axe must find more than the ratio asked for.
  const ROUNDING_MARGIN = 0.15; // Blended colours are rounded at each step, and axe blends in another order.
  const BAND_PX = 256;
  const MAX_BACKDROPS = 8;
  const GRAPHICS = new Set(["img", "canvas", "object", "iframe", "video", "svg"]);
  const FIELDS = new Set(["input", "select", "textarea"]);
  const CLEAR = "rgba(0, 0, 0, 0)";

  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const holds = (a, b) => a.left <= b.left && a.right >= b.right && a.top <= b.top && a.bottom >= b.bottom;
  const centre = ({ left, right, top, bottom }) => {
    const [x, y] = [(left + right) / 2, (top + bottom) / 2];
    return { left: x - 1, right: x + 1, top: y - 1, bottom: y + 1 };
  };
  const isText = (child) => child.actualNode.nodeType === Node.TEXT_NODE && /\S/.test(child.actualNode.data);

  // Returns the test for one run of axe, whose tree must be in place.
  cwac.plainContrast = (normalRatio, largeRatio) => {
    const { Color, flattenColors, getContrast } = axe.commons.color;
    const WHITE = new Color(255, 255, 255, 1);
    const range = document.createRange();

    const colors = new Map();
    function parse(text) {
      if (!colors.has(text)) {
        try {
          colors.set(text, new Color().parseString(text));
        } catch {
          colors.set(text, null);
        }
      }
      return colors.get(text);
    }

    // A painter is an element with a background or a picture. Its colour is null unless it is one flat colour.
    const styles = new Map();
    const painters = new Map();
    const bands = new Map();
    const band = (y) => Math.max(-1, Math.min(Math.floor(y / BAND_PX), 4000));
    for (const pending = [axe._tree[0]]; pending.length; ) {
      const vNode = pending.pop();
      const node = vNode.actualNode;
      const style = getComputedStyle(node);
      styles.set(vNode, style);
      for (const child of vNode.children) if (child.children?.length || child.actualNode.nodeType === 1) pending.push(child);
      const picture = GRAPHICS.has(node.localName) || style.backgroundImage !== "none";
      const fill = style.backgroundColor;
      if (!picture && (fill === CLEAR || parse(fill)?.alpha === 0)) continue;
      const painter = { vNode, color: picture ? null : parse(fill), box: vNode.boundingClientRect };
      painters.set(vNode, painter);
      if (!painter.box.width || !painter.box.height) continue;
      for (let index = band(painter.box.top); index <= band(painter.box.bottom); index++) {
        if (bands.has(index)) bands.get(index).push(painter);
        else bands.set(index, [painter]);
      }
    }
    const pageFill = painters.get(axe._tree[0]) ?? painters.get(axe.utils.getNodeFromTree(document.body));

    function hasPaintedPseudo(node) {
      return ["::before", "::after"].some((name) => {
        const style = getComputedStyle(node, name);
        if (style.content === "none" || style.position !== "absolute") return false;
        return style.backgroundColor !== CLEAR || style.backgroundImage !== "none";
      });
    }

    // What an element takes from its ancestors and itself. `layers` are their painters, outermost first. `unordered`
    // means that axe may not stack those layers in that order.
    const chains = new Map();
    function chainOf(vNode) {
      if (!vNode) return { layers: [], scrollers: [], doubt: false, unordered: false, verdicts: new Map() };
      let chain = chains.get(vNode);
      if (chain) return chain;
      chain = chainOf(vNode.parent);
      if (!chain.doubt) {
        const [node, style] = [vNode.actualNode, styles.get(vNode)];
        const position = style.position;
        if (style.opacity !== "1" || style.mixBlendMode !== "normal" || hasPaintedPseudo(node)) chain = { doubt: true };
        else {
          const escapes = chain.scrollers.length > 0 && (position === "absolute" || position === "fixed");
          if (escapes || style.zIndex[0] === "-" || (position !== "static" && style.float !== "none")) {
            chain = { ...chain, unordered: true };
          }
          if (painters.has(vNode)) chain = { ...chain, layers: [...chain.layers, painters.get(vNode)], verdicts: new Map() };
          if (style.overflow !== "visible" && axe.utils.getScroll(node)) {
            chain = { ...chain, scrollers: [...chain.scrollers, { vNode, point: centre(node.getBoundingClientRect()) }] };
          }
        }
      }
      chains.set(vNode, chain);
      return chain;
    }

    // The least contrast of `ink` on any colour that the layers could give. `covers` says which surely lie under it.
    function leastContrast(ink, layers, covers) {
      let backdrops = [WHITE];
      let exact = ink.alpha === 1;
      for (const layer of layers) {
        const { color } = layer;
        if (color?.alpha === 1) backdrops = covers(layer) ? [color] : backdrops && [...backdrops, color];
        else if (color && backdrops && backdrops.length < MAX_BACKDROPS) {
          exact = false;
          backdrops = [...backdrops, ...backdrops.map((below) => flattenColors(color, below))];
        } else backdrops = null;
      }
      if (!backdrops) return 0;
      return Math.min(...backdrops.map((backdrop) => getContrast(backdrop, ink))) - (exact ? MARGIN : ROUNDING_MARGIN);
    }

    function isLarge(style) {
      const points = (parseFloat(style.fontSize) * 72) / 96;
      return points >= 18 || (points >= 14 && parseFloat(style.fontWeight) >= 700);
    }

    function textBoxes(vNode) {
      return vNode.children.filter(isText).flatMap((child) => {
        range.selectNodeContents(child.actualNode);
        return [...range.getClientRects()];
      });
    }

    function isInside(vNode, outer) {
      while (vNode && vNode !== outer) vNode = vNode.parent;
      return Boolean(vNode);
    }

    // Painters that touch a box and are not among the element's own layers.
    function strangers(box, layers) {
      const found = [];
      for (let index = band(box.top); index <= band(box.bottom); index++) {
        for (const painter of bands.get(index) ?? []) {
          if (overlap(painter.box, box) && !layers.includes(painter)) found.push(painter);
        }
      }
      return found;
    }

    // Text lies on a layer for certain when the layer holds it, or holds the scrolling box that holds it.
    function coverTest(vNode, box, chain) {
      const boxes = [box, ...textBoxes(vNode)];
      return (layer) => {
        if (layer === pageFill) return true;
        const style = styles.get(layer.vNode);
        if (chain.unordered || style.visibility !== "visible") return false;
        const scroller = chain.scrollers.find((each) => isInside(each.vNode, layer.vNode));
        if (scroller) return holds(layer.box, scroller.vNode.actualNode.getBoundingClientRect());
        if (style.display === "inline" && layer.vNode !== vNode && layer.vNode.clientRects.length > 1) return false;
        return boxes.every((each) => holds(layer.box, each));
      };
    }

    function isAlone(vNode, box, { layers, scrollers }) {
      // axe looks at the middle of a scrolling box for what lies behind all that is in it.
      for (const scroller of scrollers) {
        scroller.alone ??= strangers(scroller.point, layers).every((other) => isInside(other.vNode, scroller.vNode));
        if (!scroller.alone) return false;
      }
      const near = strangers(box, layers);
      if (!near.length) return true;
      const lines = textBoxes(vNode);
      if (!lines.length || !lines.every((line) => holds(box, centre(line)))) return false;
      // Neighbours on a line touch, and padding reaches into the next line, so only the core of a line counts.
      const cores = lines.map(({ left, right, top, bottom, height, width }) => {
        const [across, down] = [Math.min(1, width / 2 - 0.01), height / 4];
        return { left: left + across, right: right - across, top: top + down, bottom: bottom - down };
      });
      return !near.some((other) => other.vNode.clientRects.some((part) => cores.some((core) => overlap(part, core))));
    }

    return (vNode) => {
      const node = vNode.actualNode;
      if (!FIELDS.has(node.localName) && !vNode.children.some(isText)) return true;
      const chain = chainOf(vNode);
      const style = styles.get(vNode);
      if (chain.doubt || style.textShadow !== "none" || style.webkitTextStrokeWidth !== "0px") return false;
      const ink = parse(style.webkitTextFillColor);
      if (!ink) return false;
      const enough = (ratio) => ratio > normalRatio || (ratio > largeRatio && isLarge(style));
      if (!chain.verdicts.has(ink)) chain.verdicts.set(ink, leastContrast(ink, chain.layers, (layer) => layer === pageFill));
      const box = vNode.boundingClientRect;
      return (
        (enough(chain.verdicts.get(ink)) || enough(leastContrast(ink, chain.layers, coverTest(vNode, box, chain)))) &&
        isAlone(vNode, box, chain)
      );
    };
  };
})();
