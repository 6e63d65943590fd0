
// Asks for this page again, and changes only what differs, so that the focus, the scroll and a
// selection stay. What is inside data-keep is the scripts' own.
const EVERY_MS = 2000;
const PATIENCE_MS = 60000;

function become(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.dataset.keep) return;
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, at) => (at < olds.length ? become(olds[at], child) : old.append(child)));
  for (const gone of olds.slice(freshes.length)) gone.remove();
}

// Rows move as work comes and goes, and Enter must still open the link that had the focus.
function keepingFocus(change) {
  const address = document.activeElement.getAttribute("href");
  change();
  if (address && document.activeElement.getAttribute("href") !== address) {
    const link = all("a").find((each) => each.getAttribute("href") === address);
    link ? link.focus({ preventScroll: true }) : document.activeElement.blur();
  }
}

async function update() {
  const lost = document.getElementById("lost");
  let said = "closeranks ui has stopped answering. This is what it last showed.";
  try {
    const answer = await fetch(location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    said = page.getElementById("lost").textContent;
    if (answer.status !== 503) {
      keepingFocus(() => become(document.getElementById("content"), page.getElementById("content")));
      document.title = page.title;
      dispatchEvent(new Event("updated"));
    }
  } finally {
    if (lost.textContent !== said) lost.textContent = said;
  }
}

async function keepUpdating() {
  if (!document.hidden) await update().catch(console.warn);
  setTimeout(keepUpdating, EVERY_MS);
}

setTimeout(keepUpdating, EVERY_MS);
