// Runs in DevTools' own front end, and in the extension's panel inside it.
({
  async inspectedTab() {
    const sdk = await import("./core/sdk/sdk.js");
    return sdk.TargetManager.TargetManager.instance().primaryPageTarget()?.id();
  },

  // Clicks on DevTools' own tabs are ignored, so the panel is shown as the browser itself would show it.
  showPanel(extensionId) {
    const ids = Object.keys(globalThis.UI?.panels ?? {});
    const id = ids.find((id) => id.includes(extensionId)) ?? ids.find((id) => /:\/\/[a-p]{32}\/?axe/i.test(id));
    if (id) InspectorFrontendAPI.showPanel(id);
    return id?.match(/[a-p]{32}/)[0];
  },

  read() {
    const busy = [...document.querySelectorAll("[aria-busy=true], [role=progressbar]")];
    return {
      text: document.body?.innerText ?? "",
      busy: busy.some((element) => element.checkVisibility()),
      cleared: globalThis.cwacCleared,
    };
  },

  // Press the first button that has one of these labels, and from then on note whether the figures leave the panel.
  press(labels) {
    const buttons = [...document.querySelectorAll("button, [role=button], a")].filter(
      (button) => button.checkVisibility() && !button.matches(":disabled, [aria-disabled=true]"),
    );
    const names = (button) => [button.innerText, button.ariaLabel ?? ""].map((name) => name.replace(/\s+/g, " ").trim());
    for (const label of labels) {
      const button = buttons.find((button) => names(button).some((name) => new RegExp(label, "i").test(name)));
      if (!button) continue;
      const watch = () => (globalThis.cwacCleared ||= !/total issues/i.test(document.body.innerText));
      globalThis.cwacCleared = false;
      globalThis.cwacWatcher ??= new MutationObserver(watch);
      cwacWatcher.observe(document.body, { subtree: true, childList: true, attributes: true });
      watch();
      button.click();
      return label;
    }
  },
})
