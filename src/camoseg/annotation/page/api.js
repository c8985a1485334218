// Requests to the server. Paths are relative, so they carry the secret in the page's address.

const GONE =
  "camoseg annotate cannot be reached. Start it again and open its new address; " +
  "this browser keeps your unsaved edits.";
const REPLACED = "camoseg annotate was restarted. Open its new address; your unsaved edits will be there.";

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  if (!response) throw new Error(GONE);
  if (response.status === 403) throw new Error(REPLACED);
  const content = await response.json().catch(() => null);
  if (response.ok && content) return content;
  const message = content?.error ?? `The server failed (${response.status}). Its terminal says why.`;
  throw Object.assign(new Error(message), { isConflict: response.status === 409 });
}

export const get = (path, query, signal) =>
  request(query ? `${path}?${new URLSearchParams(query)}` : path, { signal });

export const post = (path, body = {}) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
