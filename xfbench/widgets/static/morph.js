/** Bringing a pane up to date in place, so that focus, scrolling and typing survive. */

/** Make the children of `element` those that `html` describes. The kernel has escaped it. */
export function morph(element, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  morphChildren(element, template.content);
}

/** Show in a control the value that the kernel last gave it. */
export function resetControl(control) {
  if (control.type === "checkbox") {
    control.checked = control.defaultChecked;
  } else if (control.tagName === "SELECT") {
    control.selectedIndex = Math.max(0, [...control.options].findIndex((o) => o.defaultSelected));
  } else {
    control.value = control.defaultValue;
  }
}

function alike(old, fresh) {
  return old.nodeName === fresh.nodeName && old.dataset?.key === fresh.dataset?.key;
}

function morphChildren(parent, model) {
  let old = parent.firstChild;
  for (const fresh of [...model.childNodes]) {
    let match = old;
    if (fresh.dataset?.key) {
      while (match && !alike(match, fresh)) match = match.nextSibling;
    }
    if (!match || !alike(match, fresh)) {
      parent.insertBefore(fresh, old);
      continue;
    }
    while (old !== match) old = removed(old);
    morphNode(old, fresh);
    old = old.nextSibling;
  }
  while (old) old = removed(old);
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function morphNode(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // What a script draws or moves is its own.
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  const own = (name) => name === "open" && old.tagName === "DETAILS";
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !own(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !own(name)) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
  const inUse = old.tagName === "INPUT" && old.type !== "checkbox" && old.matches(":focus");
  if (old.hasAttribute("data-change") && !inUse) resetControl(old);
}
