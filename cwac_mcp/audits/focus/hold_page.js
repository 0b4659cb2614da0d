// Runs among the page's own globals, with the console's getEventListeners. Until it is told to let go, it takes away
// the ways of acting that no request filter sees. It tells the isolated world, through DOM events, what each element
// listens for and how much work our input has left pending.
((listenersOf) => {
  const SOON_MS = 300;
  const undo = [];
  const timers = {}; // The delays of those that our input led to. The page may have replaced Map.
  let depth = 0;

  const tell = (target, type, detail) =>
    EventTarget.prototype.dispatchEvent.call(target, new CustomEvent(`cwac:${type}`, { detail, composed: true }));
  function replace(owner, name, make) {
    const original = owner?.[name];
    if (typeof original !== "function") return;
    const inherited = !Object.hasOwn(owner, name);
    const standIn = (owner[name] = make(original));
    undo.push(() => owner[name] === standIn && (inherited ? delete owner[name] : (owner[name] = original)));
  }
  const refuse = (owner, name, attempt, value) =>
    replace(owner, name, () => () => (tell(window, "attempt", attempt), value));

  refuse(window, "open", "open a window", null);
  refuse(HTMLFormElement.prototype, "submit", "submit a form");
  for (const name of ["back", "forward", "go"]) refuse(History.prototype, name, "load another page");
  for (const name of ["alert", "confirm", "prompt", "print"]) refuse(window, name, "open a browser dialog", null);
  for (const name of ["open", "write", "writeln"]) refuse(Document.prototype, name, "rewrite the page");
  refuse(window, "close", "close the window");
  for (const kind of [WebSocket, window.RTCDataChannel]) refuse(kind?.prototype, "send", "send");
  // A click on a link that is in no document reaches no listener of ours.
  for (const name of ["click", "dispatchEvent"]) {
    replace(
      HTMLAnchorElement.prototype,
      name,
      (original) =>
        function (...given) {
          return this.isConnected ? original.apply(this, given) : tell(window, "attempt", "open a window");
        },
    );
  }

  // A worker may act on a message at any time, even after the page is free.
  const fromInput = () => depth > 0 || window.event instanceof UIEvent || window.event instanceof TransitionEvent;
  for (const kind of [Worker, window.ServiceWorker]) {
    replace(kind?.prototype, "postMessage", (original) => {
      return function (...given) {
        return fromInput() ? void tell(window, "attempt", "send") : original.apply(this, given);
      };
    });
  }

  const clear = clearTimeout.bind(window);
  replace(window, "setTimeout", (original) => (callback, delay, ...rest) => {
    if (!fromInput() || typeof callback !== "function") return original(callback, delay, ...rest);
    const inner = depth + 1;
    const run = (...given) => {
      delete timers[id];
      depth = inner;
      try {
        callback.apply(window, given);
      } finally {
        depth = 0;
      }
    };
    const id = original(run, delay, ...rest);
    timers[id] = inner > 3 ? Infinity : Number(delay) || 0; // A long chain is a loop, which is not waited for.
    return id;
  });
  replace(window, "clearTimeout", (original) => (id) => (delete timers[id], original(id)));

  const answer = ({ detail }) =>
    tell(
      window,
      "pending",
      Object.values(timers).some((delay) => delay <= (detail ?? SOON_MS)),
    );
  function release() {
    // A save that waits on a timer would otherwise go out once the page is free.
    for (const id of Object.keys(timers)) clear(Number(id));
    for (const step of undo) step();
    removeEventListener("cwac:pending?", answer);
  }
  addEventListener("cwac:pending?", answer);
  addEventListener("cwac:release", release, { once: true });

  // React listens at its root for everything, and keeps each element's handlers in a property.
  function report(target) {
    const keys = Object.keys(target);
    const isRoot = keys.some((key) => key.startsWith("_reactListening"));
    const props = target[keys.find((key) => /^__react(Props|EventHandlers)/.test(key))] ?? {};
    const handlers = Object.keys(props).filter((name) => /^on[A-Z]/.test(name) && props[name]);
    const types = isRoot && target.nodeType === 1 ? [] : Object.keys(listenersOf(target));
    types.push(...handlers.map((name) => name.slice(2).toLowerCase()));
    if (types.length) tell(target, "listens", types.join(" "));
  }
  function visit(root) {
    for (const element of Object.getPrototypeOf(root).querySelectorAll.call(root, "*")) {
      report(element);
      if (element.shadowRoot instanceof ShadowRoot) visit(element.shadowRoot);
    }
  }
  [window, document].forEach(report);
  visit(document);
})(getEventListeners);
