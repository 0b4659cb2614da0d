// A form's field hides the form's property of the same name: with <input name="parentNode">, form.parentNode is that
// input. That breaks axe and our scripts, and the DOM cannot turn it off. So on a page that has such a field, the DOM
// of the isolated world returns a wrapper in place of each form, and accepts the wrapper as a receiver or an argument.
// The page is not changed. Elements do not hide the properties of `document` in an isolated world.
(() => {
  // Common field names that no script of the isolated world depends on. They do not justify the wrappers' cost.
  const HARMLESS_NAMES = new Set(["name", "id", "title", "action", "method", "target", "submit", "reset"]);
  const WRAPPED_INTERFACES = [
    ...[Node, NodeList, HTMLCollection, Event, AbstractRange, TreeWalker, NodeIterator, Selection, KeyframeEffect],
    ...[MutationRecord, MutationObserver, ResizeObserver, IntersectionObserver, XMLSerializer],
  ];
  const { querySelectorAll } = Element.prototype;
  /** @type {WeakMap<object, object>} */
  const wrappers = new WeakMap();
  /** @type {WeakMap<object, object>} */
  const originals = new WeakMap();
  let isInstalled = false;

  /**
   * Returns the wrapper of `value` if it is a form or can hold one, and otherwise `value`.
   * @param {any} value
   * @returns {any}
   */
  function wrapValue(value) {
    if (Array.isArray(value)) return value.map(wrapValue);
    const isForm = value instanceof HTMLFormElement;
    if (!(isForm || value instanceof NodeList || value instanceof HTMLCollection) || originals.has(value)) return value;
    if (!wrappers.has(value)) {
      const wrapper = isForm
        ? Object.create(HTMLFormElement.prototype)
        : new Proxy(value, { get: (collection, key) => wrapValue(Reflect.get(collection, key)) });
      wrappers.set(value, wrapper);
      originals.set(wrapper, value);
    }
    return wrappers.get(value);
  }

  /** @param {any} value */
  const unwrapValue = (value) => originals.get(value) ?? value;

  /** @param {any} original */
  const wrapFunction = (original) =>
    new Proxy(original, {
      apply: (target, receiver, args) => wrapValue(Reflect.apply(target, unwrapValue(receiver), args.map(unwrapValue))),
    });

  /** @param {object} prototype */
  function wrapMembers(prototype) {
    for (const [name, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      // A collection's forEach is that of Array, and must read the items through the wrapper.
      const isArrayMethod = descriptor.value && descriptor.value === Reflect.get(Array.prototype, name);
      if (name === "constructor" || !descriptor.configurable || isArrayMethod) continue;
      for (const part of /** @type {const} */ (["value", "get", "set"])) {
        if (typeof descriptor[part] === "function") descriptor[part] = wrapFunction(descriptor[part]);
      }
      Object.defineProperty(prototype, name, descriptor);
    }
  }

  function installWrappers() {
    const prototypes = new Set([EventTarget.prototype]);
    for (const name of Object.getOwnPropertyNames(globalThis).filter((each) => /^[A-Z]/.test(each))) {
      const prototype = Reflect.get(globalThis, name)?.prototype;
      if (WRAPPED_INTERFACES.some((base) => prototype === base.prototype || prototype instanceof base)) {
        prototypes.add(prototype);
      }
    }
    prototypes.forEach(wrapMembers);
    globalThis.getComputedStyle = wrapFunction(getComputedStyle);
    isInstalled = true;
  }

  /** @param {string | null} name */
  const isHarmfulName = (name) =>
    name !== null && (name in HTMLFormElement.prototype || name === "host") && !HARMLESS_NAMES.has(name);

  /** @param {HTMLFormElement} form */
  function hidesProperty(form) {
    const fields = Reflect.get(HTMLFormElement.prototype, "elements", form);
    return [...fields, ...querySelectorAll.call(form, "img")].some(
      (field) => isHarmfulName(field.getAttribute("name")) || isHarmfulName(field.getAttribute("id")),
    );
  }

  /**
   * Installs the wrappers if a field of one of `forms` hides a property.
   * @param {Iterable<HTMLFormElement>} forms
   */
  function guardForms(forms) {
    if (!isInstalled && [...forms].some(hidesProperty)) installWrappers();
  }

  // A script reaches the forms of a shadow root through this getter, so they are checked without a search for hosts.
  /** @type {WeakSet<ShadowRoot>} */
  let checkedRoots = new WeakSet();
  const getShadowRoot = Object.getOwnPropertyDescriptor(Element.prototype, "shadowRoot")?.get;
  Object.defineProperty(Element.prototype, "shadowRoot", {
    get() {
      const root = getShadowRoot?.call(this);
      if (root && !checkedRoots.has(root)) {
        checkedRoots.add(root);
        guardForms(root.querySelectorAll("form"));
      }
      return root;
    },
  });

  // World.call runs this before each function, since the page may have added a form.
  cwac.guardForms = (/** @type {Iterable<HTMLFormElement>} */ forms = document.forms) => {
    checkedRoots = new WeakSet();
    guardForms(forms);
  };
})();
