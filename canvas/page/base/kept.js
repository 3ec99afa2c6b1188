// What this tab keeps for each project through a reload or a change of project: unsent text,
// pending orders, and the reader's place.

const prefix = `${document.documentElement.dataset.project}\n`;

export const kept = (key) => JSON.parse(sessionStorage.getItem(prefix + key));

export function keep(key, value) {
  try {
    if (value) sessionStorage.setItem(prefix + key, JSON.stringify(value));
    else sessionStorage.removeItem(prefix + key);
  } catch {
    // Megabytes of pasted text do not fit. They are still in their field.
  }
}

/** The paths of the other projects that keep something under `key`. */
export const keptElsewhere = (key) =>
  Object.keys(sessionStorage)
    .filter((name) => name.endsWith(`\n${key}`) && name !== prefix + key)
    .map((name) => name.slice(0, -key.length - 1));
