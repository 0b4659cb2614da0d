// autoconsent's heuristics are a CommonJS module, which assigns to `module.exports`. controls.js removes this again.
Reflect.set(globalThis, "module", { exports: {} });
