// Building elements. Strings only ever become text nodes, so names and messages cannot become markup.

export const byId = (id) => document.getElementById(id);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const drawn = new WeakMap();

// Redraws only when `facts` have changed, so that a refresh leaves focus and selected text alone.
export function draw(element, facts, children) {
  const key = JSON.stringify(facts);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  element.replaceChildren(...[children(facts)].flat().filter(Boolean));
}

export function copyable(label, text) {
  const code = el("pre", {}, text);
  const button = el("button", { ariaLabel: `Copy: ${label}` }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      // Over plain HTTP a browser offers only the old way.
      getSelection().selectAllChildren(code);
      if (!document.execCommand("copy")) return;
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return el("div", { className: "copyable" }, el("span", { className: "faint" }, label), code, button);
}

export async function get(path) {
  const answer = await fetch(`api/recipes${path}`).catch(() => {
    throw new Error("Airflow does not answer. This is what was last known.");
  });
  if (answer.status === 401) throw new Error("Your login has ended. Reload the page to log in again.");
  const content = await answer.json().catch(() => undefined);
  if (answer.ok && content !== undefined) return content;
  throw new Error(content?.detail ?? `Airflow answered ${answer.status}. See its API server's log.`);
}
