// The elements that match a selector, in the document and in its open shadow roots.
cwac.searchElements = (selector, maxMatches, maxLength) => {
  const matches = cwac.page.roots().flatMap((root) => [...root.querySelectorAll(selector)]);
  return {
    total: matches.length,
    html: matches.slice(0, maxMatches).map((element) => element.outerHTML.slice(0, maxLength)),
  };
};
