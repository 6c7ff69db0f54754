// Saves UI state in sessionStorage, so that it survives a reload. Falls back to memory if that fails.

import { metadata } from "./data.js";

/** @type {Map<string, object>} */
const stateCache = new Map();

/**
 * All reports share one storage, so the key includes the time at which this one was written.
 * @param {string} name
 */
const getStorageKey = (name) => `xa-archive ${metadata.written} ${name}`;

/**
 * Returns the state saved under `name`, with `defaults` for the missing fields.
 * @template {object} T
 * @param {string} name
 * @param {T} defaults
 * @returns {T}
 */
export function loadState(name, defaults) {
  try {
    return {
      ...defaults,
      ...(stateCache.get(name) ?? JSON.parse(sessionStorage.getItem(getStorageKey(name)) ?? "{}")),
    };
  } catch {
    return { ...defaults };
  }
}

/** @param {string} name @param {object} value */
export function saveState(name, value) {
  stateCache.set(name, value);
  try {
    sessionStorage.setItem(getStorageKey(name), JSON.stringify(value));
  } catch {
    // `stateCache` still has the value.
  }
}
