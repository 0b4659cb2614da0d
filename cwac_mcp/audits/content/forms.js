// Each form field with its labels, and each set of radio buttons or checkboxes with whatever names it.
(() => {
  const { refer, exposed, remembered, tidy } = cwac.evidence;
  const { all, closest, shown } = cwac.geometry;
  const { fromAria, joined, visibleText } = cwac.names;
  const FIELD = "input:not([type=hidden]), select, textarea";
  // Text in these has a job of its own, so it is not taken for a label.
  const APART = "h1, h2, h3, h4, h5, h6, [role~=heading], a[href], button, ul, ol, table, legend";
  const isErrorNamed = cwac.words.matchClassOrId("(field|form)?errors?(msg|message|text|list)?|invalid");
  const BUTTON = "button, [role~=button], [type=submit], [type=image], [type=button]";

  // The text that stands just before `start`, looking up through wrappers that hold nothing earlier.
  function textBefore(start, levels) {
    for (let node = start; node && !node.matches("body, form") && levels-- > 0; node = node.parentElement) {
      for (let before = node.previousSibling, steps = 0; before && steps < 8; before = before.previousSibling, steps++) {
        const element = before.nodeType === Node.ELEMENT_NODE ? before : null;
        if (element?.matches(FIELD) || element?.querySelector(FIELD)) return null;
        if (element?.control && element.control === element.previousElementSibling) return null;
        const text = element ? visibleText(element) : before.nodeType === Node.TEXT_NODE ? tidy(before.data) : "";
        if (!/\p{L}/u.test(text)) continue;
        const label = element?.matches("label") ? element : element?.querySelector("label");
        const untiedLabel = Boolean(label) && !label.control;
        return { text: text.slice(0, 200), untiedLabel, apart: Boolean(element?.matches(APART) || element?.querySelector(APART)) };
      }
    }
    return null;
  }

  function read() {
    // An <input> inside <math> is a MathML element, and no field.
    const fields = all(FIELD).filter((field) => field instanceof HTMLElement && !field.disabled && exposed(field));
    // `labels` searches the whole document for each field.
    const labels = Map.groupBy(all("label"), (label) => label.control);
    const hasButton = remembered((scope) => Boolean(scope.querySelector(BUTTON)));
    const hasHeaders = remembered((table) => Boolean(table?.querySelector("th")));
    const describers = new Set(fields.flatMap((field) => field.ariaDescribedByElements ?? []));
    const labelsOf = (field) => labels.get(field) ?? [];
    const nameOf = (field) => fromAria(field) || joined(labelsOf(field)) || tidy(field.title);

    function describe(field) {
      const shownText = (elements) => tidy([...(elements ?? [])].map(visibleText).join(" "));
      const pressed = /^(submit|button|reset)$/.test(field.type);
      const placeholder = tidy(field.getAttribute("placeholder"));
      const scope = field.form ?? field.parentElement?.parentElement ?? field;
      const after = field.nextElementSibling;
      return {
        ref: refer(field),
        form: refer(field.form ?? document.documentElement),
        type: field.type,
        key: `${field.name} ${field.id}`,
        shown: shown(field),
        editable: !field.readOnly,
        name: nameOf(field),
        aria: fromAria(field),
        label: pressed ? tidy(field.value) : shownText(labelsOf(field)),
        labelledBy: shownText(field.ariaLabelledByElements),
        placeholder,
        before: placeholder ? textBefore(field, 3) : null,
        after: placeholder && after?.matches("label, span") && !after.control && !after.querySelector(`${FIELD}, ${APART}`) ? visibleText(after) : "",
        button: Boolean(placeholder) && hasButton(scope),
        search: field.type === "search" || Boolean(closest(field, "search, [role~=search]")),
        inCell: Boolean(field.closest("td")),
        autocomplete: tidy(field.getAttribute("autocomplete")),
        onpaste: field.getAttribute("onpaste") ?? "",
      };
    }

    function describeSet(members) {
      let holder = members[0].parentElement;
      while (holder && !holder.contains(members.at(-1))) holder = holder.parentElement;
      if (members.length < 2 || !holder) return [];
      const named = (group) => fromAria(group) || group.title || joined(group.querySelectorAll(":scope > legend"));
      const groups = cwac.geometry.lineage(holder).filter((up) => up.matches("fieldset, [role~=group], [role~=radiogroup], [role~=menu]"));
      let first = members[0];
      while (first.parentElement !== holder) first = first.parentElement;
      return {
        ref: refer(holder),
        type: members[0].type,
        count: members.length,
        named: groups.some(named) || members.every((member) => member.ariaDescribedByElements?.length),
        inTable: hasHeaders(holder.closest("table")),
        names: members.slice(0, 12).map(nameOf),
        prompt: textBefore(first, 3),
      };
    }

    const choices = fields.filter((field) => /^(radio|checkbox)$/.test(field.type) && field.name);
    const sets = Map.groupBy(choices, (field) => `${refer(field.form ?? field.getRootNode())} ${field.name}`);
    const errors = all("[aria-hidden=true]:is([id*=error i], [class*=error i], [class*=invalid i], [role~=alert])")
      .filter((message) => isErrorNamed(message) || message.matches("[role~=alert]"))
      .filter((message) => message.closest("form") && exposed(message.parentElement))
      .filter((message) => !describers.has(message))
      .map((message) => ({ ref: refer(message), text: visibleText(message).slice(0, 200) }));
    return { fields: fields.map(describe), sets: [...sets.values()].flatMap(describeSet), errors };
  }

  cwac.readForms = read;
})();
