// Serves gpuconform from a browser that it did not start. The harness lives in a frame, which can be replaced.

const here = (name) => new URL(name, import.meta.url);
let frame;

async function startAfresh() {
  frame?.remove();
  frame = Object.assign(document.createElement("iframe"), { src: here("index.html"), hidden: true });
  await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve));
  return navigator.userAgent;
}

async function serve({ number, request }) {
  const work = async () => (request === null ? startAfresh() : frame.contentWindow.answer(request));
  const reply = await work().then(
    (text) => ({ text }),
    (error) => ({ error: String(error) }),
  );
  await fetch(here(number), { method: "POST", body: JSON.stringify(reply) });
}

try {
  for (;;) {
    const next = await (await fetch(here("next"))).json();
    // Not awaited, so that a step which hangs cannot keep the next start away.
    if (next) serve(next);
  }
} catch {
  document.body.textContent = "gpuconform has finished. You can close this page.";
}
