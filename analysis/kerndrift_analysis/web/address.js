// The address after # says what is shown, so that a view can be reloaded and linked to.

/** @typedef {Record<string, string | number | undefined>} Changes */

export function addressNow() {
  return new URLSearchParams(location.hash.slice(1));
}

/** Return the fragment of today's view with these changes. @param {Changes} changes */
export function fragmentWith(changes) {
  const address = addressNow();
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) address.delete(name);
    else address.set(name, String(value));
  }
  return `#${address}`;
}
