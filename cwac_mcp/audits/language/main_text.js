// The English text of a page's main content, as Readability picks it: one string for each heading, paragraph or item.
(() => {
  const BLOCKS = "p, li, h1, h2, h3, h4, h5, h6";
  const MAX_CHARACTERS = 2000000;

  // Readability without the steps that only tidy an article's markup. They change no text.
  class TextReadability extends Readability {
    _cleanStyles() {}
    _fixLazyImages() {}
    _postProcessContent() {}
  }

  function dropOtherLanguages(copy) {
    const { ENGLISH } = cwac.language;
    if (copy.documentElement.matches(ENGLISH) && !copy.querySelector(`[lang]:not(${ENGLISH})`)) return;
    const walker = copy.createTreeWalker(copy.documentElement, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) if (!walker.currentNode.parentElement.matches(ENGLISH)) walker.currentNode.data = "";
    for (const image of copy.querySelectorAll(`img:not(${ENGLISH})`)) image.alt = "";
  }

  // Readability's time goes by the element, and highlighted code and drawings have very many.
  function dropDetail(copy) {
    for (const drawing of copy.querySelectorAll("svg")) drawing.replaceChildren();
    for (const listing of copy.querySelectorAll("pre:has(span)")) {
      if (!listing.querySelector("a")) listing.textContent = listing.textContent;
    }
  }

  // Readability sets innerHTML to read <noscript> and to start again, which a page's Trusted Types policy forbids.
  function avoidParsingHtml(copy) {
    for (const fallback of copy.querySelectorAll("noscript")) fallback.remove();
    const { body } = copy;
    Object.defineProperty(body, "innerHTML", {
      get: () => body.cloneNode(true),
      set: (saved) => body.replaceChildren(...saved.cloneNode(true).childNodes),
    });
  }

  // A block within a block counts in both, as it does in CWAC. Without that, the grades of the two drift apart.
  function takeBlocks(content) {
    for (const table of content.querySelectorAll("table")) table.remove();
    for (const image of content.querySelectorAll("img[alt]")) {
      image.replaceWith(Object.assign(content.ownerDocument.createElement("p"), { textContent: image.alt }));
    }
    const blocks = [];
    let room = MAX_CHARACTERS;
    for (const block of content.querySelectorAll(BLOCKS)) {
      blocks.push(block.textContent.slice(0, room));
      room -= blocks.at(-1).length;
      if (!room) break;
    }
    return blocks;
  }

  cwac.language.mainText = () => {
    const copy = document.cloneNode(true);
    dropDetail(copy);
    dropOtherLanguages(copy);
    avoidParsingHtml(copy);
    const article = new TextReadability(copy, { serializer: (element) => element }).parse();
    if (!article) return [];
    const title = copy.documentElement.matches(cwac.language.ENGLISH) ? article.title : "";
    return [title ?? "", ...takeBlocks(article.content)];
  };
})();
