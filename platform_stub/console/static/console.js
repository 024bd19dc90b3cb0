// Conveniences only: the server renders every page and checks every form.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Keeps the parts marked data-live fresh, by fetching this same page again.
async function refresh() {
  if (!document.hidden) {
    let reachable = true;
    try {
      const reply = await fetch(location.href, { headers: { "Live-Refresh": "1" } });
      if (reply.redirected) return location.reload(); // the session has ended
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const part of all("[data-live]")) replace(part, fresh.getElementById(part.id));
    } catch {
      reachable = false;
    }
    document.getElementById("unreachable").hidden = reachable;
  }
  setTimeout(refresh, 1000);
}

function replace(part, fresh) {
  if (!fresh || fresh.innerHTML === part.innerHTML) return;
  const selection = getSelection();
  if (!selection.isCollapsed && part.contains(selection.anchorNode)) return; // someone is copying
  const target = (control) => control.href ?? control.form?.action;
  const focused = part.contains(document.activeElement) && target(document.activeElement);
  part.replaceChildren(...fresh.childNodes);
  if (focused) all("a, button", part).find((control) => target(control) === focused)?.focus();
}

// data-when="workstation=CLOUD type=Database" shows a part while all its conditions hold.
function follow() {
  for (const part of all("[data-when]")) {
    part.hidden = !part.dataset.when.split(" ").every((condition) => {
      const [, name, not, wanted] = condition.match(/(\w+)(!?)=(.*)/);
      const control = part.closest("form").elements[name];
      const value = control.selectedOptions?.[0]?.dataset.as ?? control.value;
      return (value === wanted) === !not;
    });
  }
}

// The server computes schedules and formulas, so the preview can't differ from the run.
function preview(form) {
  let timer;
  let latest = 0;
  const show = (output, error, value) => {
    output.textContent = error || value;
    output.className = error ? "error" : "hint";
  };
  const ask = async () => {
    const mine = latest;
    const reply = await fetch(form.dataset.preview, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    if (!reply.ok || reply.redirected) return;
    const draft = await reply.json();
    if (mine !== latest) return;
    show(document.getElementById("timing"), draft.timing_error, draft.timing);
    all(".grid tbody tr", form).forEach((row, number) => {
      all("output", row).forEach((output, column) => {
        const cell = draft.cells[number]?.[column] ?? { error: "", value: "" };
        show(output, cell.error, cell.value);
        output.previousElementSibling.setAttribute("aria-invalid", Boolean(cell.error));
      });
    });
  };
  const changed = () => {
    latest += 1;
    clearTimeout(timer);
    timer = setTimeout(ask, 200);
  };
  form.addEventListener("input", changed);
  form.addEventListener("click", ({ target }) => {
    if (target.matches("[data-add-row]")) {
      const rows = form.querySelector(".grid tbody");
      rows.append(form.querySelector("template").content.cloneNode(true));
      rows.lastElementChild.querySelector("input").focus();
    } else if (target.matches("[data-remove-row]")) {
      target.closest("tr").remove();
      form.querySelector("[data-add-row]").focus();
      changed();
    }
  });
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  else if (event.submitter?.dataset.busy) event.submitter.textContent = event.submitter.dataset.busy;
});
document.addEventListener("change", follow);
follow();
all("[data-preview]").forEach(preview);
if (document.querySelector("[data-refreshes] [data-live]")) setTimeout(refresh, 250);
