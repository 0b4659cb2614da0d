// Fixes for attributes with a fixed vocabulary: languages, autocomplete tokens and <meta> settings.
(() => {
  const { add, plan, setting, worded, nearest } = cwac.fixers;

  // Country codes that are often written for a language.
  const COUNTRY_SLIPS = {
    jp: "ja",
    cn: "zh",
    dk: "da",
    gr: "el",
    cz: "cs",
    ua: "uk",
    us: "en-US",
    gb: "en-GB",
    nz: "en-NZ",
  };
  const letters = [..."abcdefghijklmnopqrstuvwxyz"];
  const isValid = (tag) => Boolean(tag) && axe.utils.isValidLang(axe.utils.getBaseLang(tag));
  const plain = (name) => name.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

  // The tag that "en_NZ", "eng", "English" or "Deutsch" stands for.
  function languageTag(written) {
    const given = (written ?? "").trim().replace(/^#/, "").split(/[,;]/)[0].replaceAll("_", "-");
    if (!given) return null;
    if (COUNTRY_SLIPS[given.toLowerCase()]) return COUNTRY_SLIPS[given.toLowerCase()];
    try {
      const [tag] = Intl.getCanonicalLocales(given);
      if (isValid(tag)) return tag;
    } catch {
      // It may be a language's name.
    }
    const codes = letters.flatMap((first) => letters.map((second) => first + second)).filter(isValid);
    const english = new Intl.DisplayNames("en", { type: "language" });
    const named = (nameOf) => codes.find((code) => plain(nameOf(code)) === plain(given));
    return (
      named((code) => english.of(code)) ?? named((code) => new Intl.DisplayNames(code, { type: "language" }).of(code))
    );
  }

  // `language` is what the element's text was found to be in, if that could be told.
  function setLanguage({ element, text, language }, hints) {
    const agrees = (tag) => tag && (!language || axe.utils.getBaseLang(tag) === axe.utils.getBaseLang(language));
    const tag = text === null ? (hints.map(languageTag).find(agrees) ?? language) : (languageTag(text) ?? text);
    const summary =
      tag && isValid(tag) ? `Declare the language as ${axe.utils.getBaseLang(tag)}.` : "Declare the language.";
    return worded(tag ?? null, "the language's tag, such as en, en-NZ or mi", summary, (patch, words) => {
      patch.set(element, "lang", words);
      if (element.hasAttribute("xml:lang")) patch.set(element, "xml:lang", words);
    });
  }

  add("html-has-lang html-lang-valid html-xml-lang-mismatch valid-lang", (issue) => {
    const { element } = issue;
    const metas = element.matches("html")
      ? document.querySelectorAll(
          "meta[http-equiv=content-language i], meta[property='og:locale'], meta[name=language i]",
        )
      : [];
    return setLanguage(issue, [
      element.getAttribute("lang"),
      element.getAttribute("xml:lang"),
      ...[...metas].map((meta) => meta.content),
    ]);
  });

  const { standaloneTerms, qualifiedTerms, qualifiers, locations } = axe.commons.text.autocomplete;
  const PURPOSES = [...standaloneTerms, ...qualifiedTerms];
  const PURPOSE_WORDS = {
    "given-name": "firstname fname forename first",
    "family-name": "lastname lname surname last",
    name: "fullname yourname",
    email: "mail emailaddress",
    tel: "phone telephone phonenumber mobile cell",
    "postal-code": "zip zipcode postcode",
    "street-address": "address street",
    "address-level2": "city town",
    "address-level1": "state region province",
    organization: "company organisation",
    username: "user login userid",
    "current-password": "password pass",
    bday: "birthday dob birthdate dateofbirth",
    "cc-number": "cardnumber creditcard",
    "cc-csc": "cvc cvv",
    "one-time-code": "otp",
    url: "website homepage",
    off: "no none nope false disabled",
  };

  function purposeOf(word) {
    const plain = word.toLowerCase().replace(/[^a-z0-9]/g, "");
    return (
      Object.keys(PURPOSE_WORDS).find((purpose) => PURPOSE_WORDS[purpose].split(" ").includes(plain)) ??
      nearest(word, PURPOSES)
    );
  }

  function setPurpose({ element, text }) {
    const given = (element.getAttribute("autocomplete") ?? "").toLowerCase().trim();
    const tokens = given.split(/[\s,]+/);
    const clues = [
      element.name,
      element.id,
      element.labels?.[0]?.innerText,
      /^(email|tel|url)$/.test(element.type) && element.type,
    ];
    const meant = tokens.filter((token) => !qualifiers.includes(token));
    const purpose = [given, ...meant, ...clues].filter(Boolean).map(purposeOf).find(Boolean);
    const kept = [
      tokens.find((token) => /^section-\w+$/.test(token)),
      tokens.find((token) => locations.includes(token)),
      qualifiedTerms.includes(purpose) && tokens.find((token) => qualifiers.includes(token)),
    ];
    const value = purpose && (purpose === "off" ? purpose : [...kept, purpose].filter(Boolean).join(" "));
    if (value && text === null)
      return setting(`Use the autocomplete token ${purpose}.`, element, { autocomplete: value });
    const needs =
      "the field's autocomplete token, such as email or postal-code; off if it asks for nothing about the user";
    return worded(text, needs, "Use a valid autocomplete token.", (patch, words) =>
      patch.set(element, "autocomplete", words),
    );
  }
  add("autocomplete-valid", setPurpose);

  add("meta-viewport meta-viewport-large", ({ element }) => {
    const settings = element.content.split(/[,;]/).map((part) => part.trim());
    const content = settings.filter((part) => part && !/^(user-scalable|maximum-scale)\b/i.test(part)).join(", ");
    return setting("Let people zoom.", element, { content: content || "width=device-width" });
  });

  add("meta-refresh meta-refresh-no-exceptions", ({ element }) =>
    plan("Remove the timed refresh. If the page has moved, redirect from the server.", (patch) =>
      patch.remove(element),
    ),
  );
  add("no-autoplay-audio", ({ element }) =>
    setting("Give it controls, and let people start it.", element, { autoplay: null, controls: "" }),
  );

  Object.assign(cwac.fixers, { setLanguage, setPurpose });
})();
