// Builds elements. Text comes from peers and files, so it only ever goes into text nodes.

export const byId = (id) => document.getElementById(id);

/** Makes an element. Children that are null, false or empty are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

/** Leaves unchanged text alone, so that an operator can select it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Replaces only the children that differ, so that no update swallows a click or a selection. */
export function setChildren(parent, children) {
  children.forEach((child, n) => {
    const old = parent.children[n];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastChild.remove();
}

export const cssValue = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** Returns a function that has `action` run once before the next paint, however often it is called. */
export function oncePerFrame(action) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      action();
    });
  };
}
