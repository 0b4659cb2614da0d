// Matching whole words in class names, ids and file names, so that "load" does not match "download".
(() => {
  /**
   * Returns a test of whether a text has a word that matches `pattern`. Case changes and non-letters separate words.
   * @param {string} pattern
   */
  function matchWords(pattern) {
    const expression = new RegExp(`(?<!\\p{L})(?:${pattern})(?!\\p{L})`, "iu");
    return (/** @type {string} */ text) => expression.test(text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2"));
  }

  /**
   * Returns a test of whether the class or id of an element has a word that matches `pattern`.
   * @param {string} pattern
   */
  function matchClassOrId(pattern) {
    const hasWord = matchWords(pattern);
    return (/** @type {Element} */ element) =>
      hasWord(`${element.getAttribute("class") ?? ""} ${element.getAttribute("id") ?? ""}`);
  }

  const namesIconFont = matchWords("\\p{L}*(?<!lex|sil|rub)icons?(font)?|icomoon|symbols?|(font|line)?awesome|glyphs?");
  // Only the first family counts: the usual stacks of text fonts end with "Segoe UI Symbol".
  const hasIconFont = (/** @type {CSSStyleDeclaration} */ style) => namesIconFont(style.fontFamily.split(",")[0]);

  cwac.words = { matchWords, matchClassOrId, hasIconFont };
})();
