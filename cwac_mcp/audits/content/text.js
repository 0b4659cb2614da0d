// One walk over the rendered text. A block is a run of text between two block boundaries, with its looks and its place.
(() => {
  const { refer, childrenOf, tidy } = cwac.evidence;
  const KEPT = 1200;
  const UNREAD = new Set(["script", "style", "svg", "math", "select", "textarea", "object", "video", "audio", "iframe"]);
  const CODE = new Set(["pre", "xmp", "code", "kbd", "samp", "var", "tt"]);
  // Markup that already gives its text a role.
  const ROLES = [
    ["heading", "h1 h2 h3 h4 h5 h6 heading hgroup"],
    ["item", "li listitem dt term option menuitem treeitem tab"],
    ["cell", "td th cell gridcell columnheader rowheader"],
    ["label", "label legend caption figcaption summary button address"],
  ];
  const ROLE_OF = new Map(ROLES.flatMap(([role, names]) => names.split(" ").map((name) => [name, role])));

  // The words of ::before or ::after, if it shows any.
  function generated(element, pseudo) {
    const style = getComputedStyle(element, pseudo);
    const content = style.content;
    if (!content.includes('"') || content.includes("url(")) return [];
    const [, shown, alt] = /^((?:"(?:[^"\\]|\\.)*"|[^"/])*)(?:\/(.*))?$/s.exec(content) ?? [];
    const words = (value) => [...value.matchAll(/"((?:[^"\\]|\\.)*)"/g)].map((match) => match[1]).join("");
    const text = tidy(words(shown ?? "").replace(/\\[0-9a-f]{1,6} ?/g, " "));
    const hidden = style.display === "none" || style.visibility !== "visible" || style.opacity === "0";
    if (!/\p{L}{2}/u.test(text) || hidden || cwac.words.hasIconFont(style) || !cwac.geometry.shown(element)) return [];
    const muted = alt !== undefined && !words(alt);
    return [{ ref: refer(element), pseudo, text: text.slice(0, 200), muted, own: tidy(element.textContent).slice(0, 200) }];
  }

  function readText() {
    const blocks = [];
    const phrases = []; // Text that is in no block's prose: names, and parts with a language of their own.
    const languages = [];
    const css = [];
    const linkPlaces = new Map();
    let block = null;

    function addText(text, at) {
      if (!/\S/.test(text)) {
        if (block && block.text.length < KEPT) [block.text, block.prose] = [`${block.text} `, `${block.prose} `];
        return;
      }
      const holder = at.holder;
      if (!block) {
        block = { ...holder.facts(), text: "", prose: "", length: 0, unlinked: 0, size: Infinity, bold: true, code: true };
        blocks.push(block);
      }
      const spaced = text.replace(/\s+/g, " ");
      block.length += spaced.length;
      if (/[\p{L}\p{N}]/u.test(text)) {
        if (!at.link) block.unlinked += spaced.length;
        block.size = Math.min(block.size, parseFloat(at.style.fontSize));
        block.bold &&= at.style.fontWeight >= 600;
        block.code &&= at.code;
      }
      if (at.link && !linkPlaces.has(at.link)) linkPlaces.set(at.link, blocks.length - 1);
      const room = KEPT - block.text.length;
      if (room > 0) block.text += spaced.slice(0, room);
      if (at.code) return;
      if (at.lang !== block.lang) phrases.push({ lang: at.lang, prose: spaced.slice(0, KEPT) });
      else if (room > 0) block.prose += spaced.slice(0, room);
    }

    function languageOf(element, inherited) {
      const tag = element.getAttribute("lang") ?? element.getAttributeNS("http://www.w3.org/XML/1998/namespace", "lang");
      const root = element === document.documentElement;
      if (!root && tag === null) return inherited;
      return languages.push({ ref: refer(element), tag: tag ?? "" }) - 1;
    }

    function visit(element, outer) {
      const name = element.localName;
      if (name === "br") return void (block && block.text.length < KEPT && (block.text += "\n", block.prose += " "));
      if (UNREAD.has(name) || element.ariaHidden === "true") return;
      const style = getComputedStyle(element);
      const display = style.display;
      if (display === "none" || style.contentVisibility === "hidden") return;
      const role = element.role?.trim().split(/\s+/)[0] || name;
      const at = {
        ...outer,
        style,
        lang: languageOf(element, outer.lang),
        code: outer.code || CODE.has(name) || !element.translate || element.isContentEditable,
        link: role === "link" || (role === "a" && element.hasAttribute("href")) ? element : outer.link,
        role: outer.role === "heading" ? outer.role : (ROLE_OF.get(role) ?? outer.role),
      };
      css.push(...generated(element, "::before"), ...generated(element, "::after"));
      if (name === "img") phrases.push({ lang: at.lang, prose: cwac.names.of(element).slice(0, KEPT), name: true });
      const breaks = !/^(inline|contents|ruby)/.test(display);
      if (breaks || !at.holder) {
        block = null;
        const facts = () => ({
          ref: refer(element),
          parent: refer(element.parentElement ?? element),
          tag: name,
          classes: element.getAttribute("class") ?? "",
          role: at.role,
          lang: at.lang,
          marked: display === "list-item",
        });
        at.holder = { facts };
      }
      for (const child of childrenOf(element)) {
        if (child.nodeType === Node.ELEMENT_NODE) visit(child, at);
        else if (child.nodeType === Node.TEXT_NODE && style.visibility === "visible") addText(child.data, at);
      }
      if (breaks) block = null;
    }

    visit(document.documentElement, { role: "" });
    for (const each of blocks) [each.text, each.prose] = [each.text.trim(), tidy(each.prose)];
    // Only a short block can pass for a heading, and then only with the text that it heads straight below it.
    blocks.forEach((each, index) => {
      const next = blocks[index + 1];
      if (!next || each.length > 120 || each.role || !(each.bold || each.size > next.size)) return;
      const [upper, lower] = [each, next].map(({ ref }) => cwac.evidence.elementOf(ref));
      const [above, below] = [upper.getBoundingClientRect(), lower.getBoundingClientRect()];
      const stacked = upper !== lower && below.top >= above.bottom - 4 && below.left < above.right;
      each.heads = stacked && below.top - above.bottom < 4 * each.size && cwac.geometry.shown(upper);
    });
    return { blocks, phrases, languages, css, linkPlaces };
  }

  cwac.readText = readText;
})();
