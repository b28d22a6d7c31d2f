export function setToken(token) {
  sessionStorage.setItem("token", token.trim());
}

// Resolves to the JSON response. Rejects with an Error that has the HTTP `status`, if any.
export async function sendRequest(method, path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
  if (typeof body === "string") headers["Content-Type"] = "application/json";
  const response = await fetch(`v1/${path}`, { method, headers, body }).catch(() => {
    throw new Error("The service cannot be reached. Check that it is running.");
  });
  const payload = await response.json().catch(() => ({ error: "The service failed. Try again." }));
  if (!response.ok) throw Object.assign(new Error(payload.error), { status: response.status });
  return payload;
}

// An array value becomes a repeated field.
export function postForm(path, fields) {
  const form = new FormData();
  for (const [key, values] of Object.entries(fields)) {
    for (const value of [values].flat()) form.append(key, value);
  }
  return sendRequest("POST", path, form);
}
