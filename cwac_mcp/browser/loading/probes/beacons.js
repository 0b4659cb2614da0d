// Keeps the page from sending beacons, which cannot change the page and would count the scan as a visit.
(() => {
  const { apply, listen, wrapMethod } = probeTools;
  const { Promise: NativePromise, Request: NativeRequest, Response: NativeResponse } = window;
  const setTimer = setTimeout.bind(window);
  const { then } = NativePromise.prototype;

  /**
   * Make `promise` call `start` when the page first asks for its value. A rejection handler alone does not ask.
   * @param {Promise<unknown>} promise
   * @param {() => void} start
   * @returns {Promise<unknown>}
   */
  function deferUntilUsed(promise, start) {
    /** @type {(onValue: unknown, onError: unknown) => Promise<unknown>} */
    const chain = (onValue, onError) => {
      const next = apply(then, promise, [onValue, onError]);
      if (typeof onValue !== "function") return deferUntilUsed(next, start);
      start();
      return next;
    };
    // `await` calls `then` only on a promise whose constructor is not Promise.
    // biome-ignore lint/suspicious/noThenProperty: the object is a promise.
    return Object.assign(promise, { then: chain, constructor: undefined });
  }

  wrapMethod(Navigator.prototype, "sendBeacon", () => true);
  wrapMethod(window, "fetchLater", () => ({ activated: false }));
  wrapMethod(window, "fetch", (original, self, args) => {
    /** @param {"keepalive" | "method" | "mode"} name */
    const getOption = (name) => args[1]?.[name] ?? (args[0] instanceof NativeRequest ? args[0][name] : undefined);
    if (!getOption("keepalive")) return apply(original, self, args);
    if (!/^get$/i.test(getOption("method") ?? "GET") || getOption("mode") === "no-cors") {
      return NativePromise.resolve(new NativeResponse(null, { status: 204 }));
    }
    const { promise, resolve } = NativePromise.withResolvers();
    let isSent = false;
    return deferUntilUsed(promise, () => {
      if (!isSent) resolve(apply(original, self, args));
      isSent = true;
    });
  });

  // The browser reads `ping` after the click's listeners have run.
  /** @param {MouseEvent} event */
  function suspendPing(event) {
    for (const link of event.composedPath()) {
      if (!(link instanceof HTMLAnchorElement || link instanceof HTMLAreaElement) || !link.ping) continue;
      const { ping } = link;
      link.ping = "";
      setTimer(() => link.setAttribute("ping", ping));
    }
  }
  listen(window, "click", suspendPing, true);
})();
