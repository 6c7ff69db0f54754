// Builds elements. A string child becomes a text node, so archived text is never parsed as HTML.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | undefined>} Attributes */

/**
 * Sets the defined `attributes` on `element`, appends the truthy `children`, and returns it.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/**
 * Creates an HTML element.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes an attribute map, or a class name
 * @param {...(Child | Child[])} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const attributeMap = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  return populateElement(document.createElement(tag), attributeMap, children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function createSvgElement(tag, attributes, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Attributes | string} attributes @param {() => void} onClick @param {...Child} children */
export function createButton(attributes, onClick, ...children) {
  const element = createElement("button", attributes, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * Creates a section with the heading `title`, and `note` beside it.
 * @param {string} title
 * @param {Child} note
 * @param {...(Child | Child[])} children
 */
export function createCard(title, note, ...children) {
  const header = createElement(
    "header",
    "",
    createElement("h2", "", title),
    note && createElement("div", "note", note),
  );
  return createElement("section", "card", header, ...children);
}

/**
 * Creates a closed `details` element. Its content stays in the document, so browser search finds it.
 * @param {string} className
 * @param {Child[]} summary
 * @param {...Child} content
 */
export function createDetails(className, summary, ...content) {
  return createElement(
    "details",
    className,
    createElement("summary", "", summary),
    createElement("div", "details-content", content),
  );
}

/**
 * Creates a `tag` element with the first `maxCount` of `items`, and a button that adds the rest.
 * @param {"div" | "ol"} tag
 * @param {string} className
 * @param {HTMLElement[]} items
 * @param {number} maxCount
 * @param {() => void} [onExpand]
 */
export function createExpandableList(tag, className, items, maxCount, onExpand) {
  const list = createElement(tag, { class: className, tabindex: -1 }, items.slice(0, maxCount));
  const rest = items.slice(maxCount);
  const expandList = () => {
    list.append(...rest);
    button.remove();
    list.focus({ preventScroll: true });
    onExpand?.();
  };
  const button = createButton("more", expandList, `${rest.length} more`);
  return createElement("div", "", list, rest.length > 0 && button);
}

/**
 * Creates a code element for `command`, with a button that copies it.
 * @param {string} command
 */
export function createCopyableCommand(command) {
  const code = createElement("code", "", command);
  const copyCommand = async () => {
    try {
      await navigator.clipboard.writeText(command);
      copyButton.textContent = "Copied";
    } catch {
      // Clipboard access was denied, so select the text for manual copying.
      getSelection()?.selectAllChildren(code);
      copyButton.textContent = "Selected";
    }
  };
  const copyButton = createButton({ class: "chip", "aria-live": "polite" }, copyCommand, "Copy");
  copyButton.addEventListener("blur", () => copyButton.replaceChildren("Copy"));
  return createElement("div", "copyable", code, copyButton);
}

/**
 * Creates a `pre` element. It is focusable, so that it can be scrolled by keyboard.
 * @param {string} className
 * @param {...(Child | Child[])} text
 */
export function createPre(className, ...text) {
  return createElement("pre", { class: className, tabindex: 0 }, ...text);
}
