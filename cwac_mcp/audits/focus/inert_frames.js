// Keeps focus and the pointer out of frames that cannot be tested. A frame that hangs never acknowledges an input.
(() => {
  /** @type {HTMLElement[]} */
  const frames = [];

  /** @param {string} target */
  function disableFrame(target) {
    const { element } = cwac.elements.locate(target);
    if (!element || element.inert) return;
    element.inert = true;
    frames.push(element);
  }

  function restoreFrames() {
    for (const frame of frames.splice(0)) frame.inert = false;
  }

  cwac.inertFrames = { disableFrame, restoreFrames };
})();
