// Late, so that a driver has to wait for it.
setTimeout(() => chrome.devtools.panels.create("axe DevTools", "", "panel.html"), 300);
