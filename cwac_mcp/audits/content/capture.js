// All the evidence of the content audit, for one document.
(() => {
  const { refer, exposed, remembered, tidy } = cwac.evidence;
  const { all, closest, lineage, shown } = cwac.geometry;
  const names = cwac.names;
  const namesLogo = cwac.words.matchWords("(site|main|header|footer|brand|company)?logo(s|type|mark)?");
  const LINK = "a[href]:not([role]), [role~=link]";
  const CONTEXT = "p, li, dd, dt, td, th, h1, h2, h3, h4, h5, h6, figcaption, [role~=listitem], [role~=cell], [role~=gridcell]";

  function readImages() {
    const hasWords = remembered((up) => /\S/.test(up.textContent) || Boolean(up.ariaLabel || up.title));
    const namedImages = remembered((up) => up.querySelectorAll("img[alt]:not([alt=''])").length);
    return all("img, input[type=image], [role~=img]").flatMap((image) => {
      const silent = image.matches("[alt=''], [role~=none], [role~=presentation], [aria-hidden=true]");
      const source = image.getAttribute("src") ?? "";
      const file = source.startsWith("data:") ? "" : source.split(/[?#]/)[0].split("/").pop().slice(0, 200);
      if (silent ? !namesLogo(`${file} ${image.alt ?? ""}`) || !exposed(image.parentElement ?? image) : !exposed(image)) return [];
      const control = closest(image, `${LINK}, button, [role~=button]`)?.localName ?? "";
      const facts = { ref: refer(image), file, silent, name: names.of(image).slice(0, 300), control };
      if (!silent) return facts;
      const around = lineage(image).slice(1, 4).filter((up) => up !== document.documentElement);
      const explained = around.some((up) => hasWords(up) || namedImages(up) > (image.alt ? 1 : 0));
      return { ...facts, alone: !explained && shown(image) && image.naturalWidth > 0 && image.width >= 32 };
    });
  }

  // Tells whether there are words around a link that software can tie to it. Other vague links do not count.
  function contextFinder(vague) {
    const hasWords = remembered((node) => {
      if (node.nodeType === Node.TEXT_NODE) return /[\p{L}\p{N}]{2}/u.test(node.data);
      if (node.nodeType !== Node.ELEMENT_NODE || node.ariaHidden === "true") return false;
      return node.matches(LINK) ? !vague.has(node) : Boolean(node.alt) || [...node.childNodes].some(hasWords);
    });
    const hasHeaders = remembered((table) => Boolean(table?.querySelector("th")));
    return (link) =>
      hasHeaders(link.closest("td")?.closest("table")) ||
      lineage(link).slice(1).some((up) => up.matches(CONTEXT) && hasWords(up));
  }

  // Only links whose whole name is one of `phrases` are looked at closely.
  function readLinks(phrases, places) {
    const vague = new Set();
    const hasContext = contextFinder(vague);
    const wanted = new Set(phrases);
    const plain = (name) => tidy(name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " "));
    const isVague = (name) => wanted.has(plain(name)) || /^[«»‹›←→⟨⟩❮❯…\s]+$/.test(name);
    for (const link of all(LINK)) {
      const quick = link.textContent.trim() || link.querySelector("img")?.alt || link.ariaLabel || "";
      if (quick && quick.length < 60 && isVague(quick) && isVague(names.of(link)) && exposed(link)) vague.add(link);
    }
    const isIndex = remembered((list) => {
      const links = [...(list?.querySelectorAll(":scope > li > a") ?? [])];
      return links.filter((link) => !vague.has(link)).length > Math.max(3, links.length * 0.8);
    });
    return [...vague].map((link) => ({
      ref: refer(link),
      name: names.of(link),
      described: Boolean(names.joined(link.ariaDescribedByElements)) || (Boolean(link.title) && !isVague(link.title)),
      term: Boolean(link.closest("code, pre, dt") || link.querySelector("code")),
      menu: Boolean(closest(link, "nav, [role~=navigation], [aria-haspopup], [aria-expanded]")),
      indexed: isIndex(link.closest("ul, ol")),
      context: hasContext(link),
      block: places.get(link) ?? null,
    }));
  }

  // What a frame shows is known only if it has the page's origin.
  const readFrame = (frame) => ({
    ref: refer(frame),
    name: names.of(frame),
    text: tidy(frame.contentDocument?.body?.innerText).slice(0, 2000),
  });

  // A page that has no loop running cannot change its text by itself.
  const runsLoops = () => cwac.page.askProbe({ looping: document.scripts.length > 0 }).looping;

  cwac.captureContent = async ({ vagueLinks, watchMs }) => {
    const finishWatching = cwac.media.watchText(watchMs);
    const { linkPlaces, ...text } = cwac.readText();
    const facts = {
      ...text,
      ...cwac.readForms(),
      title: { ref: refer(document.querySelector("title") ?? document.documentElement), text: tidy(document.title).slice(0, 300) },
      frames: all("iframe").filter(exposed).map(readFrame),
      images: readImages(),
      links: readLinks(vagueLinks, linkPlaces),
      tables: cwac.readTables(),
      animations: cwac.media.readAnimations(),
      carousels: cwac.media.readCarousels(),
      players: await cwac.media.readPlayers(),
      updates: await finishWatching(watchMs > 0 && runsLoops()),
    };
    const moves = [facts.players, facts.animations, facts.carousels, facts.updates].some((found) => found.length);
    return { ...facts, controls: moves ? cwac.media.readControls() : [] };
  };
})();
