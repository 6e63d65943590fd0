// Searching and sorting. Both are kept apart from the page, so that they outlast its updates.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const MOST_LISTED = 64;
const MANY = 2000; // of things to find. With more, a search waits for a pause in the typing.
let typing;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// The search is in the address, as #find=WORDS.
function query() {
  return new URLSearchParams(location.hash.slice(1)).get("find") ?? "";
}

function ask(words, { isTyped = false } = {}) {
  const hash = words ? `#${new URLSearchParams({ find: words })}` : "";
  history.replaceState(null, "", location.href.split("#")[0] + hash);
  clearTimeout(typing);
  if (isTyped && all("[data-find]").length > MANY) typing = setTimeout(find, 250, true);
  else find(true);
}

// Each word must match. A whole name finds only itself, so that n1 doesn't find n10.
function matching(elements, words) {
  let found = elements.map((each) => [each, ` ${each.dataset.find.toLowerCase()} `]);
  for (const word of words.toLowerCase().split(/\s+/).filter(Boolean)) {
    const whole = found.filter(([, text]) => text.includes(` ${word} `));
    found = whole.length ? whole : found.filter(([, text]) => text.includes(word));
  }
  return new Set(found.map(([each]) => each));
}

function find(reveal) {
  const input = document.getElementById("find");
  if (!input) return;
  const words = query().trim();
  if (input.value !== query()) input.value = query();
  const elements = all("[data-find]");
  const found = words ? matching(elements, words) : new Set();
  for (const each of elements) each.classList.toggle("lit", found.has(each));
  document.body.classList.toggle("seeking", Boolean(words));
  const tiles = all(".tiles .lit");
  listNodes(tiles);
  const [count, noun] = tiles.length ? [tiles.length, "node"] : [found.size, "row"];
  const told = count ? `${count.toLocaleString("en")} ${noun}${count > 1 ? "s" : ""}` : "No match";
  document.getElementById("found").value = words ? told : "";
  if (reveal && tiles.length && !tiles.some(isInSight)) tiles[0].scrollIntoView({ block: "center" });
}

function isInSight(tile) {
  const { x, y, width, height } = tile.getBoundingClientRect();
  return document.elementFromPoint(x + width / 2, y + height / 2) === tile;
}

// As plain text, which needs no mouse to be read, and can be copied.
function listNodes(tiles) {
  const rows = tiles.slice(0, MOST_LISTED).map((tile) => {
    const [name, ...facts] = tile.title.split(" · ");
    const row = element("p", "");
    row.append(element("b", name), element("small", [tile.dataset.in, ...facts].filter(Boolean).join(" · ")));
    return row;
  });
  if (tiles.length > MOST_LISTED) rows.push(element("p", `and ${tiles.length - MOST_LISTED} more`));
  const list = document.getElementById("nodes");
  const text = rows.map((row) => row.textContent).join("");
  if (list && list.textContent !== text) list.replaceChildren(...rows);
}

const SECONDS = { s: 1, min: 60, h: 3600, d: 86400 };
const orders = new Map(); // by a table's label

function amount(text) {
  if (/^[A-Z][a-z]{2} \d\d \d\d:\d\d$/.test(text)) return nearest(text);
  const [, number, unit] = text.match(/^(-?\d[\d,.]*)(?: (s|min|h|d)$|$|[ x%])/) ?? [];
  return number ? Number(number.replaceAll(",", "")) * (SECONDS[unit] ?? 1) : NaN;
}

// A table's times have no year.
function nearest(text) {
  const now = new Date();
  const inYear = (step) => Date.parse(`${text.slice(0, 6)} ${now.getUTCFullYear() + step} ${text.slice(7)} UTC`);
  return [-1, 0, 1].map(inYear).filter(Boolean).sort((a, b) => Math.abs(a - now) - Math.abs(b - now))[0];
}

function sort() {
  for (const table of all("table")) {
    const order = orders.get(table.ariaLabel);
    if (!order) continue;
    const { column, sign } = order;
    const cell = (body) => body.rows[0].cells[column].textContent;
    const compare = (a, b) =>
      (a === "-") - (b === "-") || sign * (amount(a) - amount(b) || a.localeCompare(b, "en", { numeric: true }));
    const bodies = [...table.tBodies].sort((a, b) => compare(cell(a), cell(b)));
    if (bodies.some((body, at) => body !== table.tBodies[at])) table.append(...bodies);
    for (const heading of all("th", table)) {
      heading.ariaSort = heading.cellIndex !== column ? null : sign > 0 ? "ascending" : "descending";
    }
  }
}

addEventListener("click", ({ target }) => {
  const heading = target.closest("th:has(button)");
  if (heading) {
    const label = heading.closest("table").ariaLabel;
    const [column, last] = [heading.cellIndex, orders.get(label)];
    orders.set(label, { column, sign: last?.column === column ? -last.sign : column ? -1 : 1 });
    sort();
  } else if (target.matches(".tiles i")) {
    const name = target.title.split(" · ")[0];
    ask(name === query() ? "" : name);
  }
});
addEventListener("keydown", (event) => {
  const input = document.getElementById("find");
  if (event.key === "Escape") ask("");
  if (event.key === "/" && input && event.target !== input) {
    event.preventDefault();
    input.select();
    input.focus();
  }
});
addEventListener("input", ({ target }) => ask(target.value, { isTyped: true }));
// Enter goes to the first row, past a map that may have hundreds of links.
addEventListener("submit", (event) => {
  event.preventDefault();
  ask(query());
  [...all(".work a"), ...all("[data-find] a")].find((link) => link.checkVisibility())?.focus();
});
addEventListener("hashchange", () => find(true));
addEventListener("updated", () => {
  sort();
  find(false);
});
find(true);
