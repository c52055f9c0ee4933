// Draws the page that the kernel sends, and sends back what the keys ask for. Every text is set as text.

const SECONDS_OF_PATIENCE = 3;
const NO_REPLY =
  "Not saved yet: the kernel has not answered. If it is busy, wait. If it was restarted, run the cell again; " +
  "every earlier decision is in the file.";

function element(tag, name, ...children) {
  const made = document.createElement(tag);
  if (name) made.className = `kedi-review-${name}`;
  made.append(...children.filter(Boolean));
  return made;
}

function textEditor(field, entry) {
  const input = element("textarea", "text");
  const lines = () => Math.max(input.value.split("\n").length, Math.ceil(input.value.length / 70));
  const fit = () => (input.rows = Math.min(8, lines()));
  input.value = entry;
  input.placeholder = field.hint;
  input.addEventListener("input", fit);
  fit();
  return { input, node: input, entry: () => input.value, press: () => false };
}

function choiceEditor(field, entry, suggested, pick) {
  const isMany = field.type === "many";
  const input = element("input", "filter");
  const list = element("div", "options");
  // A digit cannot stand for the second choice where it may be a label itself.
  const hasDigits = !field.options.some(({ label }) => /^[-\d]/.test(label));
  let chosen = isMany ? [...entry] : entry === null ? [] : [entry];
  let visible = [...field.options.keys()];
  let cursor = chosen[0] ?? (isMany ? 0 : -1);
  list.id = `kedi-review-${Math.random().toString(36).slice(2)}`;
  Object.assign(list, { role: "listbox", tabIndex: -1, ariaMultiSelectable: String(isMany) });
  Object.assign(input, { role: "combobox", ariaExpanded: "true", autocomplete: "off" });
  input.placeholder = "Type to find a choice";
  input.setAttribute("aria-controls", list.id);

  function moveTo(index) {
    cursor = index ?? -1;
    if (!isMany) chosen = cursor < 0 ? [] : [cursor];
    draw();
  }

  function choose(index) {
    input.value = "";
    visible = [...field.options.keys()];
    if (isMany) chosen = visible.filter((other) => chosen.includes(other) !== (other === index));
    moveTo(index);
    if (!isMany) pick();
  }

  function draw() {
    const lines = visible.map((index) => {
      const { label, meaning } = field.options[index];
      const line = element(
        "div",
        "option",
        element("kbd", "", hasDigits && !input.value && index < 9 && String(index + 1)),
        element("span", "tick", (isMany ? "☐☑" : "○●")[Number(chosen.includes(index))]),
        element("span", "label", label),
        [suggested].flat().includes(index) && element("span", "suggested", "model"),
        element("span", "quiet", meaning),
      );
      Object.assign(line, { id: `${list.id}-${index}`, role: "option", ariaSelected: String(chosen.includes(index)) });
      line.classList.toggle("kedi-review-cursor", index === cursor);
      line.addEventListener("click", () => (input.focus(), choose(index)));
      return line;
    });
    list.replaceChildren(...(lines.length ? lines : [element("div", "quiet", "No choice matches.")]));
    input.setAttribute("aria-activedescendant", `${list.id}-${cursor}`);
    reveal();
  }

  function reveal() {
    const line = list.querySelector(".kedi-review-cursor");
    if (line) list.scrollTop = line.offsetTop - (list.clientHeight - line.offsetHeight) / 2;
  }

  input.addEventListener("input", () => {
    const plain = (text) => text.toLowerCase().replaceAll("_", " ");
    const sought = plain(input.value).trim();
    const ranks = field.options.map(({ label }) => {
      const text = plain(label);
      const hasEachWord = sought.split(" ").every((word) => text.includes(word));
      return [text === sought, text.startsWith(sought), hasEachWord].indexOf(true);
    });
    visible = [...ranks.keys()].filter((index) => ranks[index] >= 0).sort((a, b) => ranks[a] - ranks[b]);
    moveTo(sought || isMany ? visible[0] : entry);
  });

  function press(key) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (step) moveTo(visible[Math.max(0, Math.min(visible.length - 1, visible.indexOf(cursor) + step))]);
    else if (hasDigits && !input.value && /^[1-9]$/.test(key) && key <= visible.length) choose(key - 1);
    else if (isMany && (key === " " || (key === "Enter" && input.value))) cursor >= 0 && choose(cursor);
    else if (key === "Escape" && input.value) (input.value = ""), input.dispatchEvent(new Event("input"));
    else return false;
    return true;
  }

  draw();
  const node = element("div", "", input, list);
  return { input, node, entry: () => (isMany ? chosen : (chosen[0] ?? null)), press, reveal };
}

function render({ model, el }) {
  const root = element("div", "root");
  const body = element("div", "");
  const status = element("div", "status");
  const fields = model.get("fields");
  let editors = [];
  let patience = null;
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  Object.assign(root, { tabIndex: 0, role: "group", ariaLabel: "Review" });
  // Or JupyterLab would take the keys for its own commands.
  root.dataset.lmSuppressShortcuts = "true";
  status.role = "status";
  root.append(body, status);
  el.append(root);

  function say(text, isFault = false) {
    status.textContent = text;
    status.classList.toggle("kedi-review-fault", isFault);
  }

  function send(action) {
    // A key that comes before the next row does would decide on a row that nobody has seen.
    if (patience !== null) return;
    patience = setTimeout(() => say(NO_REPLY, true), SECONDS_OF_PATIENCE * 1000);
    say(action === "save" ? "Saving…" : "");
    try {
      model.send({ action, turn: model.get("page").turn, entries: editors.map((editor) => editor.entry()) });
    } catch {
      say(NO_REPLY, true);
    }
  }

  function button(text, key, action) {
    const made = element("button", "", text, element("kbd", "", key));
    made.addEventListener("click", () => send(action));
    return made;
  }

  function formOf(card) {
    editors = fields.map((field, index) =>
      field.type === "text"
        ? textEditor(field, card.entries[index])
        : choiceEditor(field, card.entries[index], card.suggested[index], () => fields.length === 1 && send("save")),
    );
    editors.forEach(({ input }, index) => (input.ariaLabel = fields[index].name));
    const cells = card.cells.map(([name, text]) => [name, element("div", "cell", text)]);
    const failure = card.failure ? [["failed", element("div", "fault", card.failure)]] : [];
    const lines = [...cells, ...failure, ...editors.map(({ node }, index) => [fields[index].name, node])];
    return element("div", "form", ...lines.flatMap(([name, node]) => [element("div", "quiet", name), node]));
  }

  function draw() {
    const { place, total, decided, file, note, fault, card } = model.get("page");
    const hadFocus = root.contains(root.getRootNode().activeElement);
    clearTimeout(patience);
    patience = null;
    say(fault || note, Boolean(fault));
    // What was typed stays, to be corrected.
    if (fault && editors.length) return;
    editors = [];
    const open = total - decided;
    const facts = [card?.confidence && ` · confidence ${card.confidence}`, card?.isDecided && " · decided"];
    const ending = open ? `${open} skipped` : total ? "Every row is decided" : "There are no rows";
    const title = card ? `Row ${place + 1} of ${total}` : ending;
    const hints = [
      fields.some(({ type }) => type !== "text") && "↑ ↓, a digit or a name chooses",
      fields.some(({ type }) => type === "many") && "Space ticks",
      fields.some(({ type }) => type === "text") && "Shift+Enter starts a line",
      fields.length > 1 && "Tab goes to the next field",
      "Esc leaves",
    ];
    body.replaceChildren(
      element(
        "div",
        "head",
        element("span", "", element("strong", "", title), ...facts),
        element("span", "quiet", `${decided} of ${total} saved in ${file}`),
      ),
      Object.assign(element("progress", ""), { max: total || 1, value: decided }),
      card ? formOf(card) : "",
      element(
        "div",
        "buttons",
        card ? button("Save", "Enter", "save") : open > 0 && button("Go to the skipped", "Enter", "resume"),
        card && button("Skip", "Page Down", "skip"),
        place > 0 && button("Back", "Page Up", "back"),
        card?.isDecided && button("Take back", "Alt+Backspace", "clear"),
      ),
      element("div", "hints", card && hints.filter(Boolean).join(" · ")),
    );
    requestAnimationFrame(() => editors.forEach((editor) => editor.reveal?.()));
    if (hadFocus) (editors[0]?.input ?? root).focus({ preventScroll: true });
  }

  function actionFor(event, editor) {
    const { card } = model.get("page");
    const isTyping = editor && (editor.input.tagName === "TEXTAREA" || editor.input.value);
    if (event.altKey) return event.key === "Backspace" && card?.isDecided && "clear";
    if (event.key === "Enter" && !event.shiftKey && event.target.tagName !== "BUTTON") return card ? "save" : "resume";
    return { PageDown: "skip", PageUp: "back", ...(!isTyping && { ArrowRight: "skip", ArrowLeft: "back" }) }[event.key];
  }

  root.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.isComposing) return;
    event.stopPropagation();
    const editor = editors.find(({ input }) => input === event.target);
    // A key that is held down would decide on row after row.
    const decides = event.key === "Enter" || (/^\d$/.test(event.key) && editor?.input.tagName === "INPUT");
    if (event.repeat && decides) return event.preventDefault();
    if (!event.altKey && editor?.press(event.key)) return event.preventDefault();
    const action = actionFor(event, editor);
    if (action) send(action);
    else if (event.key === "Escape") (el.closest(".jp-Cell") ?? root).focus();
    else return;
    event.preventDefault();
  });
  root.addEventListener("click", (event) => {
    const isSelecting = !getSelection().isCollapsed;
    if (!isSelecting && !event.target.closest("input, textarea, button, [role=option]")) editors[0]?.input.focus();
  });

  model.on("change:page", draw);
  draw();
  return () => (clearTimeout(patience), model.off("change:page", draw));
}

export default { render };
