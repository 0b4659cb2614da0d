// For each element that a selector matches, whether any of it is displayed. Null if the selector is not valid.
cwac.shownMatches = (selector) => {
  const isShown = (element) =>
    element.checkVisibility({ visibilityProperty: true }) ||
    [...element.children, ...(element.shadowRoot?.children ?? [])].some(isShown);
  try {
    return [...document.querySelectorAll(selector)].map(isShown);
  } catch {
    return null;
  }
};
