export const getElement = (id) => document.getElementById(id);

// Children are appended as nodes or text and never parsed as HTML, so names need no escaping.
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
