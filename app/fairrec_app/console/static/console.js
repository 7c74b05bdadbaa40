// Every page works without this file, except that a file's first rows are not shown. It keeps
// unfinished jobs current, sends forms without losing what they hold, and adds and removes a
// form's requirements.

const FIRST_REFRESH_MILLISECONDS = 200;
const REFRESH_MILLISECONDS = 1000;
const NAVIGATION_MILLISECONDS = 10_000;
const PREVIEW_BYTES = 256 * 1024;
const NEWLINE = 10;
const LEAVING = Symbol();

// A page is not loaded again under someone who is filling in one of its forms.
let hasTyped = false;
addEventListener("input", ({ target }) => (hasTyped ||= target.form?.method === "post"));

// Nor while the next page is on its way, as that would cancel it. This wears off, because a
// download starts in the same way and leaves the page in place.
let leftAt = -Infinity;
addEventListener("beforeunload", () => (leftAt = Date.now()));
const mayReload = () => !hasTyped && Date.now() - leftAt > NAVIGATION_MILLISECONDS;

// Swap each element marked data-live for its twin in a fresh copy of the page. One without a twin
// means that the page has changed its shape, as when a job ends. Many jobs end at once, so the
// first pauses are short.
async function refresh(pause) {
  const live = document.querySelectorAll("[data-live]");
  const response = live.length && !document.hidden && (await fetch(location.href).catch(() => null));
  if (response && response.status < 500) {
    if (response.redirected && !(await signedIn())) return;
    const fresh = !response.redirected && (await parsed(response).catch(() => null));
    for (const element of fresh ? live : []) {
      const twin = fresh.getElementById(element.id);
      if (!twin && !mayReload()) continue;
      if (!twin) return location.reload();
      if (twin.isEqualNode(element)) continue;
      const focused = element.contains(document.activeElement);
      element.replaceWith(twin);
      if (focused) twin.querySelector("a")?.focus();
    }
  }
  setTimeout(refresh, pause, Math.min(2 * pause, REFRESH_MILLISECONDS));
}
setTimeout(refresh, FIRST_REFRESH_MILLISECONDS, 2 * FIRST_REFRESH_MILLISECONDS);

async function parsed(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function post(url, body) {
  return fetch(url, { method: "POST", body, headers: { "X-Console-Script": "1" } });
}

// True once there is a session. If it has ended, this asks for the key without leaving the page.
async function signedIn() {
  const template = document.getElementById("sign-in-again");
  if (!template || (await fetch("/console/session", { redirect: "manual" })).ok) return true;
  const dialog = document.body.appendChild(template.content.firstElementChild.cloneNode(true));
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    const response = await post("/console/sign-in", new URLSearchParams(new FormData(event.target)));
    if (response.ok) dialog.close("signed in");
    dialog.querySelector(".problem").hidden = response.ok;
  });
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed));
  dialog.remove();
  return dialog.returnValue === "signed in";
}

function showProblem(form, problem) {
  document.querySelector(".problem[role=alert]")?.remove();
  form.prepend(problem);
  problem.focus();
}

// A form is sent from here because a browser that loads a new page forgets the chosen files.
async function send(form) {
  if (!(await signedIn())) return;
  const data = new FormData(form);
  const hasFiles = form.enctype === "multipart/form-data";
  const response = await post(form.getAttribute("action"), hasFiles ? data : new URLSearchParams(data));
  const next = response.redirected ? response.url : response.headers.get("Location");
  if (next) {
    location.assign(next);
    return LEAVING;
  }
  const fresh = await parsed(response);
  // The server may have refused the form without reading it, as when a file is too large.
  if (!response.ok && !fresh.querySelector("[data-typed]")) {
    return showProblem(form, fresh.querySelector(".problem"));
  }
  for (const kept of form.querySelectorAll("[data-keep]")) {
    fresh.getElementById(kept.id)?.replaceWith(kept);
  }
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  tidyRequirements();
  scrollTo(0, 0);
  document.querySelector(".problem[role=alert]")?.focus();
}

addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || form.closest("header, .sign-in")) return;
  event.preventDefault();
  if (submitter) submitter.disabled = true;
  try {
    if ((await send(form)) === LEAVING) return;
  } catch {
    const problem = Object.assign(document.createElement("p"), { className: "problem", role: "alert", tabIndex: -1 });
    problem.textContent =
      "The form could not be sent. The service may be down, or a file may be too large or have " +
      "changed since you chose it. Choose any such file again, and try once more.";
    showProblem(form, problem);
  }
  if (submitter) submitter.disabled = false;
});

// The start of a plain text file, up to the end of a line. Other formats can only be read whole.
async function startOf(file) {
  const start = new Uint8Array(await file.slice(0, PREVIEW_BYTES).arrayBuffer());
  const isText = !start.includes(0) && start.includes(NEWLINE);
  if (!isText || file.size <= PREVIEW_BYTES || /\.json$/i.test(file.name)) return file;
  return new File([start.subarray(0, start.lastIndexOf(NEWLINE) + 1)], file.name);
}

async function showFirstRows(box) {
  const [file] = box.querySelector("[type=file]").files;
  const place = box.querySelector(".preview");
  if (!file || !(await signedIn())) return;
  const data = new FormData();
  for (const field of box.querySelectorAll("[name]:not([type=file], [type=checkbox]:not(:checked))")) {
    data.append(field.name, field.value);
  }
  const asked = (box.lastAsked = Symbol());
  data.append("file", await startOf(file));
  place.inert = true; // a choice that was made now would be overwritten
  const response = await post(box.dataset.preview, data).finally(() => (place.inert = false));
  const rows = await parsed(response);
  if (asked !== box.lastAsked) return;
  place.replaceChildren(...(response.ok ? rows.body.childNodes : rows.querySelectorAll("main .problem")));
}

addEventListener("change", ({ target }) => {
  const box = target.closest("[data-preview]");
  if (box && !target.closest(".preview")) showFirstRows(box);
});

addEventListener("input", ({ target }) => {
  if (target.name !== "new_alias" || !target.value) return;
  target.form.querySelector("[name=alias][value='']")?.click();
});

// The back button restores a page as it was left.
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button:disabled")) button.disabled = false;
});

function tidyRequirements() {
  document.querySelectorAll("#requirements > .requirement").forEach((row, index) => {
    row.querySelector("legend").textContent = `Requirement ${index + 1}`;
    const chosen = row.querySelector("select[name$=criterion]").selectedOptions[0];
    chosen.closest(".field").querySelector("small").textContent = chosen.dataset.hint;
    const applying = (chosen.dataset.fields ?? "").split(" ");
    const limits = JSON.parse(chosen.dataset.limits ?? "{}");
    // A filled field stays in sight, so that nothing is sent or dropped unseen.
    for (const box of row.querySelectorAll("[data-field]")) {
      const field = box.querySelector("[name]");
      box.hidden = !applying.includes(box.dataset.field) && !field.value;
      box.dataset.placeholder ??= field.placeholder ?? "";
      field.placeholder = limits[box.dataset.field] ?? box.dataset.placeholder;
    }
  });
  for (const button of document.querySelectorAll(".add-requirement, .remove-requirement")) {
    button.hidden = false;
  }
}

function addRequirement() {
  const rows = document.getElementById("requirements");
  const number = Number(rows.lastElementChild.dataset.prefix.slice(1, -1)) + 1;
  const row = document.getElementById("new-requirement").content.firstElementChild.cloneNode(true);
  for (const element of [row, ...row.querySelectorAll("*")]) {
    for (const name of ["id", "name", "for", "aria-describedby", "data-prefix"]) {
      const value = element.getAttribute(name);
      if (value) element.setAttribute(name, value.replace("r0.", `r${number}.`));
    }
  }
  rows.append(row);
  row.querySelector("select").focus();
}

addEventListener("click", ({ target }) => {
  if (target.matches(".add-requirement")) {
    addRequirement();
  } else if (target.matches(".remove-requirement")) {
    target.closest(".requirement").remove();
    document.querySelector(".add-requirement").focus();
  } else {
    return;
  }
  tidyRequirements();
});
addEventListener("change", tidyRequirements);
addEventListener("pageshow", tidyRequirements);
