// Collects a document's links, and the facts from which the crawler finds unsafe links, duplicates and soft 404s.
(() => {
  const MAX_LINKS = 20000;
  const MAX_FRAME_DEPTH = 3;
  const MAX_LABEL_LENGTH = 60;
  const MAX_ELEMENTS_PER_URL = 6;
  const MAX_ERROR_PAGE_ELEMENTS = 1000;
  const MAX_ERROR_TEXT_LENGTH = 1000;
  const LINK_SELECTOR = "a[href]:not([download]), area[href], frame[src]";
  const METHOD_ATTRIBUTES = ["data-method", "data-turbo-method", "data-ajax-method", "up-method"];
  const ACTION_ATTRIBUTE = /^(data-)?(hx-(post|put|patch|delete|confirm)|(turbo-|up-|ajax-)?confirm)$/;
  const LOG_OUT_ICON = /(?<![a-z])(log|sign)[-_]?out(?![a-z])/i;
  const DELETE_ICON = /(?<![a-z])(trash|delete)/i;
  const NOT_FOUND_TEXT = new RegExp(
    [
      "\\b404\\b|not (be )?found|n['’]t be found|(not|n['’]t) (seem to )?(find|exist)|no such page|no longer exists",
      "nothing (was )?(found|here)|page (is )?(missing|unavailable)|nicht gefunden|existiert nicht|introuvable",
      "non trouvée|n['’]existe pas|no encontrad|no existe|não encontrad|non trovat|niet gevonden|hittades inte",
      "ikke funnet|ikke fundet|ei löytynyt|nie znaleziono|nenalezena|bulunamadı|kāore i kitea|не найден",
      "見つかりません|找不到|未找到|不存在|찾을 수 없|غير موجود",
    ].join("|"),
    "i",
  );
  // Markup that varies between two loads of one page and cannot change an audit's result.
  const VOLATILE_MARKUP =
    /<script\b[\s\S]*?<\/script>|<!--[\s\S]*?-->|<input [^<>]*type="hidden"[^<>]*>| nonce="[^"]*"|( (?:href|action)="[^"?#]*)[^"]*/g;

  /**
   * Return the documents and shadow roots of `owner` and of its same-origin iframes.
   * @param {Document} owner
   * @param {number} depth
   * @returns {(Document | ShadowRoot)[]}
   */
  function listRootsWithFrames(owner, depth) {
    /** @type {(Document | ShadowRoot)[]} */
    const roots = cwac.page.roots(owner);
    const frames = depth < MAX_FRAME_DEPTH ? roots.flatMap((root) => [...root.querySelectorAll("iframe")]) : [];
    return roots.concat(
      frames.flatMap((frame) => (frame.contentDocument ? listRootsWithFrames(frame.contentDocument, depth + 1) : [])),
    );
  }

  /**
   * Return the HTTP URL of `link`, or "". Only a fragment that is a client-side route, `#/two` or `#!/two`, is kept.
   * @param {Element} link
   */
  function resolveLinkUrl(link) {
    const url = URL.parse(link.getAttribute("href") ?? link.getAttribute("src") ?? "", link.baseURI);
    if (!url || !/^https?:$/.test(url.protocol)) return "";
    if (!/^#!?\/|^#!./.test(url.hash) || link.ownerDocument.getElementById(url.hash.slice(1))) url.hash = "";
    return url.href;
  }

  /**
   * Return the name of an attribute that makes `link` send a method other than GET or ask for confirmation, or "".
   * @param {Element} link
   */
  function findActionAttribute(link) {
    const isAction = (/** @type {Attr} */ { name, value }) =>
      ACTION_ATTRIBUTE.test(name) ||
      (METHOD_ATTRIBUTES.includes(name) && /^(post|put|patch|delete)$/i.test(value)) ||
      (name === "onclick" && /\bconfirm\s*\(/.test(value));
    return link.attributes.length > 1 ? ([...link.attributes].find(isAction)?.name ?? "") : "";
  }

  /**
   * Return the labels of `link`, with a word for a log-out or delete icon. A long one is no command, and becomes "…".
   * @param {Element} link
   */
  function listLabels(link) {
    const text = link.textContent.trim().replace(/\s+/g, " ");
    const elements = link.firstElementChild ? [link, ...link.querySelectorAll("*")] : [link];
    const iconNames = elements
      .map((element) => `${element.getAttribute("id")} ${element.getAttribute("class")}`)
      .join();
    return [
      text,
      link.getAttribute("aria-label"),
      link.getAttribute("title"),
      link.querySelector("img")?.alt,
      LOG_OUT_ICON.test(iconNames) ? "log out" : "",
      !text && DELETE_ICON.test(iconNames) ? "delete" : "",
    ].flatMap((label) => (label ? [label.length < MAX_LABEL_LENGTH ? label : "…"] : []));
  }

  /**
   * Return `[url, elements]` for each URL of `links`, in document order. An element is `[labels, actionAttribute]`.
   * @param {Element[]} links
   */
  function describeLinks(links) {
    /** @type {Map<string, Element[]>} */
    const linksByUrl = Map.groupBy(links, resolveLinkUrl);
    linksByUrl.delete("");
    return [...linksByUrl]
      .slice(0, MAX_LINKS)
      .map(([url, elements]) => [
        url,
        elements.slice(0, MAX_ELEMENTS_PER_URL).map((link) => [listLabels(link), findActionAttribute(link)]),
      ]);
  }

  /**
   * Return a 64-bit digest of the title, language, styles and rendered markup of `roots`.
   * @param {(Document | ShadowRoot)[]} roots
   */
  function computeContentDigest(roots) {
    const styles = [...document.querySelectorAll("head style, head link[rel~=stylesheet]")];
    const markup = roots.map((root) => ("host" in root ? root.innerHTML : root.body?.outerHTML));
    const content = [
      document.title,
      document.documentElement?.lang,
      ...styles.map((style) => style.outerHTML),
      ...markup,
    ]
      .join("\n")
      .replace(VOLATILE_MARKUP, "$1");
    let first = 0x811c9dc5;
    let second = content.length;
    for (let index = 0; index < content.length; index++) {
      const code = content.charCodeAt(index);
      first = Math.imul(first ^ code, 0x01000193);
      second = Math.imul(second + code, 0x5bd1e995) ^ (second >>> 15);
    }
    return `${first >>> 0}-${second >>> 0}`;
  }

  /**
   * Return the title and the visible text outside links and dialogs if the page says that it was not found, else "".
   * @param {(Document | ShadowRoot)[]} roots
   */
  function readNotFoundText(roots) {
    const headings = roots.flatMap((root) => [...root.querySelectorAll("h1, h2")]);
    const main = /** @type {HTMLElement | null} */ (document.querySelector("main, [role=main]") ?? document.body);
    // biome-ignore lint/performance/useDomNodeTextContent: hidden text and scripts must not count.
    const mainText = main && main.getElementsByTagName("*").length < MAX_ERROR_PAGE_ELEMENTS ? main.innerText : "";
    const candidates = [document.title, mainText, ...headings.map((heading) => heading.textContent)];
    if (!candidates.some((text) => text?.length < MAX_ERROR_TEXT_LENGTH && NOT_FOUND_TEXT.test(text))) return "";
    const texts = [document.title];
    for (const root of roots) {
      const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
      while (walker.nextNode()) {
        const parent = walker.currentNode.parentElement;
        const isContent =
          !parent ||
          (!Element.prototype.closest.call(parent, "a, dialog, [role=dialog]") &&
            Element.prototype.checkVisibility.call(parent));
        if (isContent) texts.push(walker.currentNode.nodeValue ?? "");
      }
    }
    return texts.join(" ");
  }

  /**
   * Return the URLs of the `<link>` elements that match `selector`.
   * @param {string} selector
   */
  const listHeadLinks = (selector) => [...document.querySelectorAll(`link[href]${selector}`)].map(resolveLinkUrl);

  cwac.collectCrawlHints = () => {
    const roots = listRootsWithFrames(document, 0);
    const links = roots.flatMap((root) => [...root.querySelectorAll(LINK_SELECTOR)]);
    return {
      links: describeLinks(links),
      contentDigest: computeContentDigest(roots),
      canonicalUrl: listHeadLinks("[rel~=canonical i]")[0] ?? "",
      hasRelativeLinks: links.some((link) => /^(?![a-z][\w+.-]*:)[^/?#]/i.test(link.getAttribute("href") ?? "")),
      notFoundText: readNotFoundText(roots),
      sitemapUrls: listHeadLinks("[rel~=sitemap i]"),
      feedUrls: listHeadLinks(
        "[rel~=alternate i]:is([type^='application/rss+xml' i], [type^='application/atom+xml' i])",
      ),
    };
  };
})();
