/** Buttons, inputs and forms: each carries its request to the kernel in a data attribute. */

const TYPING_MS = 220;
const SLIDING_MS = 60;

/** Turn what the user does under `root` into calls of `send`. */
export function connectControls(root, send) {
  let timer;
  const later = (message, delay) => {
    clearTimeout(timer);
    timer = setTimeout(() => send(message()), delay);
  };

  root.addEventListener("click", (event) => {
    const target = event.target.closest("[data-send], [data-fill], [data-copy]");
    if (!target || target.getAttribute("aria-disabled") === "true") return;
    if (target.dataset.send) send(JSON.parse(target.dataset.send));
    else if (target.hasAttribute("data-copy")) copy(target);
    else fill(target);
  });
  root.addEventListener("change", ({ target }) => {
    if (!target.dataset.change) return;
    if (target.type === "range") clearTimeout(timer);
    send(changeOf(target));
  });
  root.addEventListener("input", ({ target }) => {
    if (target.type === "range") {
      later(() => changeOf(target), SLIDING_MS);
    } else if (target.hasAttribute("data-filter")) {
      filter(target);
    } else if (target.form?.dataset.typing) {
      const { form } = target;
      markChips(form);
      later(() => formMessage(form, "typing"), TYPING_MS);
    }
  });
  root.addEventListener("submit", (event) => {
    event.preventDefault();
    clearTimeout(timer);
    send(formMessage(event.target, "submit"));
  });
}

function valueOf(control) {
  return control.type === "checkbox" ? (control.checked ? "true" : "") : control.value;
}

function changeOf(control) {
  return { ...JSON.parse(control.dataset.change), value: valueOf(control) };
}

/** A form's request of this kind, with what the form holds. */
function formMessage(form, kind) {
  const named = [...form.querySelectorAll("[name]")];
  const texts = Object.fromEntries(named.map((control) => [control.name, valueOf(control)]));
  return { ...JSON.parse(form.dataset[kind]), texts };
}

const refilled = new WeakSet();

/** Give controls that are new on the page what was last typed in them, as after a page reload. */
export function refill(scope) {
  for (const control of scope.querySelectorAll("form[data-typed] [name]")) {
    if (refilled.has(control)) continue;
    refilled.add(control);
    const text = JSON.parse(control.form.dataset.typed)[control.name];
    if (typeof text !== "string") continue;
    if (control.type === "checkbox") control.checked = Boolean(text);
    else control.value = text;
  }
}

function inputOf(chip) {
  return chip.closest(".xf-field").querySelector("[name]");
}

function namesIn(input) {
  return input.value.split(",").map((name) => name.trim()).filter(Boolean);
}

function chosen(chip) {
  const input = inputOf(chip);
  const { fill: value } = chip.dataset;
  return chip.hasAttribute("data-several") ? namesIn(input).includes(value) : input.value === value;
}

/** A chip puts its value in its field, or takes it out again. */
function fill(chip) {
  const input = inputOf(chip);
  const { fill: value } = chip.dataset;
  const others = chip.hasAttribute("data-several") ? namesIn(input).filter((n) => n !== value) : [];
  const optional = chosen(chip) && (chip.hasAttribute("data-several") || !input.ariaRequired);
  input.value = (optional ? others : [...others, value]).join(",");
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

/** Show which chips are in their fields. */
export function markChips(scope) {
  for (const chip of scope.querySelectorAll("[data-fill]")) {
    chip.setAttribute("aria-pressed", chosen(chip));
  }
}

/** Hide the entries of a menu that lack the words typed in its search field. */
export function filter(input) {
  const words = input.value.toLowerCase().split(/\s+/);
  for (const item of input.closest("section").querySelectorAll(".xf-menu > li")) {
    item.hidden = !words.every((word) => item.textContent.toLowerCase().includes(word));
  }
}

async function copy(button) {
  const { copy: text } = button.dataset;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that is not served securely has no clipboard object.
    const area = Object.assign(document.createElement("textarea"), { value: text });
    button.after(area);
    area.select();
    document.execCommand("copy");
    area.remove();
    button.focus();
  }
  button.classList.add("xf-copied");
  setTimeout(() => button.classList.remove("xf-copied"), 1200);
}
