// A recipe's releases, their training arguments, and the viewer for their reports.

import { theme } from "./airflow.js";
import { byId, copyable, draw, el, get } from "./dom.js";
import { countOf, moment, size } from "./notation.js";

const viewer = byId("viewer");

export function showReleases(name, releases) {
  byId("releases").hidden = !releases.length;
  draw(byId("release-list"), [name, releases], () => releases.map((release) => entry(name, release)));
}

function entry(name, { id, created, documents, tokens, size: bytes, latest }) {
  const path = `/${encodeURIComponent(name)}/releases/${id}`;
  const facts = [moment(created), countOf(documents, "document"), tokens && countOf(tokens, "token"), size(bytes)];
  const body = el("div");
  const details = el(
    "details",
    { open: latest },
    el(
      "summary",
      {},
      el("code", {}, id),
      latest && el("span", { className: "badge done" }, "latest"),
      el("span", { className: "faint" }, facts.filter(Boolean).join(" · ")),
    ),
    body,
  );
  // A blend may name thousands of files, so the arguments are fetched only for a release that is opened.
  details.ontoggle = async () => {
    if (!details.open) return;
    try {
      body.replaceChildren(...Object.entries(await get(path)).map(([label, text]) => copyable(label, text)));
    } catch (error) {
      body.replaceChildren(el("p", { className: "notice bad" }, error.message));
    }
  };
  const report = el("button", { onclick: () => openReport(`${name}, release ${id}`, path) }, "Report");
  return el("div", { className: "card release" }, details, report);
}

function openReport(title, path) {
  byId("viewer-title").textContent = title;
  viewer.querySelector("iframe")?.remove();
  viewer.append(el("iframe", { title, sandbox: "", src: `api/recipes${path}/report.html#${theme()}` }));
  viewer.showModal();
}

export function themeReport(name) {
  const frame = viewer.querySelector("iframe");
  if (frame) frame.src = frame.src.replace(/#.*/, `#${name}`);
}

byId("viewer-close").onclick = () => viewer.close();
