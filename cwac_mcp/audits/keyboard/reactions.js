// Evidence of what a page does on focus, on a change of option, and on a character key.
(() => {
  const { shown, parentOf } = cwac.geometry;
  const { hears, active, rest, attempts, sleep } = cwac.hold;
  const { at, numberOf, order, nameOf } = cwac.stops;
  const { watch, reacted, KEY } = cwac.controls;

  const OPENING_MS = 700;
  const SETTLING_MS = 50; // For the frame in which a script hears that a transition has ended.
  // With their key codes on a US keyboard, which older scripts go by.
  const SYMBOLS = {
    "/": 191,
    "?": 191,
    "+": 187,
    "=": 187,
    "-": 189,
    ".": 190,
    ",": 188,
    "[": 219,
    "]": 221,
    "\\": 220,
  };
  const CHARACTERS = [...Object.keys(SYMBOLS), ..."abcdefghijklmnopqrstuvwxyz0123456789"];

  async function refocus(number) {
    active()?.blur();
    await rest();
    attempts();
    const element = at(number);
    element.focus();
    await rest();
    const heard = hears(element, /focus/);
    return { attempts: heard ? attempts() : [], dropped: heard && !active() && shown(element) };
  }

  function selects() {
    const listed = (each) => each.matches("select:not([multiple])") && each.length > 1 && hears(each, /change|input/);
    return order()
      .filter((each) => listed(each) && shown(each))
      .map((select) => ({
        number: numberOf(select),
        chosen: select.selectedIndex,
        key: select.selectedIndex < select.length - 1 ? "ArrowDown" : "ArrowUp",
        text: [select.ariaLabel, select.title, (select.form ?? parentOf(select)).textContent].join(" ").slice(0, 2000),
      }));
  }

  // The events are made here and not pressed, as there are many to try. Handlers cannot ordinarily tell.
  async function reactsTo(keys) {
    await watch(null);
    for (const key of keys) {
      const keyCode = SYMBOLS[key] ?? key.toUpperCase().charCodeAt(0);
      const init = { key, shiftKey: "?+".includes(key), bubbles: true, cancelable: true, composed: true };
      const send = (type, code) => document.body.dispatchEvent(new KeyboardEvent(type, { ...init, ...code }));
      const charCode = key.charCodeAt(0);
      if (send("keydown", { keyCode, which: keyCode }))
        send("keypress", { keyCode: charCode, which: charCode, charCode });
      send("keyup", { keyCode, which: keyCode });
    }
    if (!keys.length) await sleep(30);
    return reacted();
  }

  async function calm() {
    await rest(OPENING_MS);
    await sleep(SETTLING_MS);
    await rest(OPENING_MS);
  }

  async function findShortcut() {
    const named = (control) => [nameOf(control), ...[...(control.labels ?? [])].map(nameOf)].join(" ");
    const controls = order()
      .filter((each) => !each.matches("a[href]") || each.textContent.length < 30)
      .map(named);
    const found = { restless: false, key: null, controls, number: numberOf(document.body) };
    found.english = /^(en\b|$)/i.test(document.documentElement.lang);
    // A page may answer any key at all, to wake up or to load its scripts. That is no shortcut.
    await reactsTo(["Unidentified"]);
    for (const key of CHARACTERS) {
      const changes = cwac.hold.record();
      if (await reactsTo([key])) {
        await calm();
        const escape = { key: "Escape", keyCode: 27, which: 27, bubbles: true, composed: true };
        (active() ?? document.body).dispatchEvent(new KeyboardEvent("keydown", escape));
        await calm();
        changes.undo();
        return { ...found, key, restless: (await reactsTo([])) || (await reactsTo(["Unidentified"])) };
      }
      changes.stop();
    }
    return found;
  }

  cwac.reactions = {
    ...{ refocus, selects, findShortcut },
    choose: (number, index) => void (at(number).selectedIndex = index),
    hearsKeys: () => !!document.body && hears(document.body, KEY),
  };
})();
