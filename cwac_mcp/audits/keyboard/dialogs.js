// Finds the controls that say they open a dialog, follows one dialog while it is open, and closes it whatever happens.
(() => {
  const { all, holds, shown, onScreen, coverOf } = cwac.geometry;
  const { active, rest, sleep } = cwac.hold;
  const { DIALOG, at, numberOf, order, kindOf, nameOf, focus, tabbable } = cwac.stops;
  const { stopsIn } = cwac.controls;
  const TRANSITION_MS = 700;
  const CLOSER = /^\s*(×|✕|✖|x|close\b.{0,20}|cancel|dismiss)\s*$/i;
  let opener, dialog, before, changes;

  // No other control is ever activated, since what it would do is unknown.
  function openers() {
    const ids = new Set(
      all(DIALOG)
        .filter((each) => !shown(each))
        .flatMap((each) => [each.id, each.parentElement?.id]),
    );
    const named = (control) =>
      [...control.attributes]
        .filter(({ name }) =>
          /^(aria-controls|commandfor|popovertarget|href|data-.*(target|open|show|modal|dialog|trigger).*)$/.test(name),
        )
        .map(({ value }) => value.replace(/^#/, ""))
        .find((id) => id && ids.has(id));
    const declares = (control) =>
      control.matches("[aria-haspopup=dialog], [data-toggle=modal], [data-bs-toggle=modal]");
    const isButton = (control) =>
      control.matches("button, [type=button], [role~=button], a[href^='#']") && control.ariaExpanded !== "true";
    const submits = (control) => control.form && control.type === "submit";
    const found = order().filter(
      (each) => isButton(each) && !submits(each) && (declares(each) || named(each)) && shown(each),
    );
    return [...Map.groupBy(found, (each) => named(each) ?? kindOf(each)).values()].map(([first]) => numberOf(first));
  }

  async function prepare(number) {
    [opener, dialog, before] = [at(number), null, new Set(all(DIALOG).filter(shown))];
    if (!(await focus(number))) return false;
    changes = cwac.hold.record();
    return true;
  }

  // Libraries move focus when a transition has ended, which they hear of in a later frame.
  async function until(done) {
    for (const start = performance.now(); ; await sleep(25)) {
      await rest(TRANSITION_MS);
      if (done() || performance.now() - start > TRANSITION_MS) return;
    }
  }

  const inside = () => holds(dialog, active()) || (!!active() && active().matches(DIALOG) && holds(active(), dialog));

  async function opened() {
    await until(() => (dialog ??= all(DIALOG).find((each) => !before.has(each) && shown(each))) && inside());
    if (!dialog) return null;
    const modal =
      dialog.matches(":modal, [aria-modal=true]") ||
      (onScreen(opener) && !!coverOf(opener) && !holds(dialog, coverOf(opener)));
    return { number: numberOf(dialog), modal, inside: inside(), stops: stopsIn(dialog).length };
  }

  function nearOpener() {
    const stops = order().filter(tabbable);
    const [here, home] = [stops.indexOf(active()), stops.indexOf(opener)];
    return !opener.isConnected || holds(active(), opener) || (here >= 0 && Math.abs(here - home) <= 1);
  }

  async function state(closing) {
    await (closing ? until(() => !shown(dialog) && active() === opener) : rest());
    const open = shown(dialog);
    return {
      open,
      inside: inside(),
      behind: open && !inside() && order().includes(active()) && shown(active()),
      nowhere: !active() || inside(),
      nearOpener: nearOpener(),
    };
  }

  async function focusCloser() {
    const dismisses = (each) =>
      each.matches("[data-dismiss], [data-bs-dismiss], [command=close]") || CLOSER.test(nameOf(each));
    const closer = stopsIn(dialog).find(
      (each) => each.matches("button, a, [role~=button], [type=button]") && dismisses(each),
    );
    return !!closer && focus(numberOf(closer));
  }

  // If neither Escape nor a close button worked, each change that opening it made is undone.
  function putBack() {
    if (dialog?.matches(":popover-open")) dialog.hidePopover();
    if (dialog && shown(dialog)) changes.undo();
    else changes.stop();
  }

  cwac.dialogs = {
    ...{ openers, prepare, opened, state, focusCloser, putBack },
    enter: () => inside() || focus(numberOf(stopsIn(dialog)[0])),
  };
})();
