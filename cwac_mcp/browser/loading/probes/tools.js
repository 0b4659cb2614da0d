// Shared by the probes. They run in the page's main world before its scripts, all inside one function, so they add no
// global. They answer the isolated world through DOM events.
// biome-ignore lint/correctness/noUnusedVariables: the other probes use it.
const probeTools = (() => {
  // A page may replace any global, so each one that is used later is captured now.
  const { apply, construct } = Reflect;
  const { CustomEvent, Proxy: NativeProxy } = window;
  const { stringify } = JSON;
  const { addEventListener, dispatchEvent } = EventTarget.prototype;
  /** @type {[string, () => void][]} */
  const queries = [];

  /** @type {(target: EventTarget, type: string, listener: (event: any) => void, capture?: boolean) => void} */
  const listen = (target, type, listener, capture = false) =>
    apply(addEventListener, target, [type, listener, capture]);

  /** @type {(target: EventTarget, type: string, detail: string) => void} */
  const emit = (target, type, detail) =>
    void apply(dispatchEvent, target, [new CustomEvent(type, { detail, composed: true })]);

  /**
   * Route calls of `owner[name]` through `handler`. The traps have no prototype, so that a property added to
   * Object.prototype does not become a trap.
   * @param {any} owner
   * @param {string} name
   * @param {(original: Function, self: any, args: any[]) => any} handler
   */
  function wrapMethod(owner, name, handler) {
    if (typeof owner?.[name] !== "function") return;
    owner[name] = new NativeProxy(owner[name], /** @type {any} */ ({ __proto__: null, apply: handler }));
  }

  /**
   * Call `observer` after each successful call of `owner[name]`.
   * @param {any} owner
   * @param {string} name
   * @param {(self: any, args: any[], result: any) => void} observer
   */
  function observeMethod(owner, name, observer) {
    wrapMethod(owner, name, (original, self, args) => {
      const result = apply(original, self, args);
      observer(self, args, result);
      return result;
    });
  }

  /**
   * Call `observer` with each new instance of the global class `name`.
   * @param {string} name
   * @param {(instance: any, args: any[]) => void} observer
   */
  function observeConstructor(name, observer) {
    const globals = /** @type {any} */ (window);
    if (!globals[name]) return;
    /** @type {(original: Function, args: any[], subclass: Function) => object} */
    const trap = (original, args, subclass) => {
      const instance = construct(original, args, subclass);
      observer(instance, args);
      return instance;
    };
    globals[name] = new NativeProxy(globals[name], /** @type {any} */ ({ __proto__: null, construct: trap }));
    globals[name].prototype.constructor = globals[name];
  }

  /**
   * Answer each `cwac:NAME?` event with a `cwac:NAME` event that holds the JSON of `getAnswer()`.
   * @param {string} name
   * @param {() => object} getAnswer
   */
  function answerQuery(name, getAnswer) {
    const answer = () => emit(window, `cwac:${name}`, stringify({ __proto__: null, ...getAnswer() }));
    queries[queries.length] = [`cwac:${name}?`, answer];
    listen(window, `cwac:${name}?`, answer);
  }

  // Writing a document anew drops the window's listeners.
  for (const name of ["open", "write", "writeln"]) {
    observeMethod(Document.prototype, name, () => {
      for (const [type, answer] of queries) listen(window, type, answer);
    });
  }

  return { apply, listen, emit, wrapMethod, observeMethod, observeConstructor, answerQuery };
})();
