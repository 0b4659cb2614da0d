// The cheap half of the language audit: is there English prose, and is it the same as last time?
(() => {
  const ENGLISH = ":lang(en)";
  const HIDDEN = "[hidden], [aria-hidden=true], [style*=none], [style*=hidden]";

  function hash(text) {
    let value = 0;
    for (let index = 0; index < text.length; index++) value = (Math.imul(value, 31) + text.charCodeAt(index)) | 0;
    return value;
  }

  // Null when there is nothing to grade.
  function fingerprint() {
    if (!document.body || !document.querySelector(ENGLISH) || !isProbablyReaderable(document)) return null;
    const text = document.body.textContent;
    const hidden = [...document.querySelectorAll(HIDDEN)].map((element) => element.textContent.length);
    return [location.href, document.title, text.length, hash(text), hash(hidden.join())].join(" ");
  }

  cwac.language = { ENGLISH, fingerprint };
})();
