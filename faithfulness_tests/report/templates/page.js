const form = document.querySelector("#viewer form");
if (form) {
  const { explanation, other, control, rank } = form.elements;
  const buttons = [...form.querySelectorAll("button")];
  const chosen = () => JSON.parse(explanation.selectedOptions[0].dataset.choices);

  // Each saliency has its own samples and controls. It opens on the control that its verdict hangs on.
  const offer = () => {
    const { picks, controls, deciding } = chosen();
    control.replaceChildren(...controls.map((title, number) => new Option(title, number, false, number === deciding)));
    const ranks = Object.keys(picks);
    buttons.forEach((button, place) => {
      button.hidden = place >= ranks.length;
      button.textContent = ranks[place] ?? "";
    });
  };

  const show = () => {
    const samples = Object.values(chosen().picks);
    const sample = String(samples[rank.value] ?? samples[0]);
    const wanted = [`${explanation.value} own`, `${explanation.value} ${control.value}`, `${other.value} own`];
    for (const scene of document.querySelectorAll("#viewer .sample")) {
      scene.hidden = scene.dataset.sample !== sample;
      const panels = [...scene.querySelectorAll("[data-role]")];
      for (const panel of panels) {
        const place = wanted.indexOf(`${panel.dataset.explanation} ${panel.dataset.role}`);
        panel.hidden = place < 0;
        panel.style.order = place + 1;
      }
      const hasOther = panels.some((panel) => panel.dataset.explanation === other.value);
      scene.querySelector(".absent").hidden = hasOther || !other.value;
    }
    for (const list of document.querySelectorAll("#viewer .worst")) list.hidden = list.dataset.of !== explanation.value;
    buttons.forEach((button, place) => (button.ariaPressed = String(place) === rank.value));
  };

  // Each choice is a step in the history, so Back undoes it.
  const state = () => [explanation.value, other.value, control.value, rank.value];
  const choose = () => {
    show();
    history.pushState(state(), "");
  };
  const restore = () => {
    if (history.state) explanation.value = history.state[0];
    if (history.state || !control.options.length) offer();
    if (history.state) [, other.value, control.value, rank.value] = history.state;
    show();
    history.replaceState(state(), "");
  };
  form.addEventListener("change", (event) => {
    if (event.target === explanation) {
      offer();
      if (other.value === explanation.value) other.value = chosen().beside;
    }
    choose();
  });
  buttons.forEach((button, place) => button.addEventListener("click", () => ((rank.value = place), choose())));
  addEventListener("pageshow", restore);
  addEventListener("popstate", restore);
  form.hidden = false;
  restore();
}

// A table or a figure that is cut off says so.
const widths = new ResizeObserver((entries) => {
  const mark = ({ target }) => target.classList.toggle("clipped", target.scrollWidth > target.clientWidth + 1);
  requestAnimationFrame(() => entries.forEach(mark));
});
for (const box of document.querySelectorAll(".scroll")) widths.observe(box);

// A figure is in the page once, and its download is made from that.
for (const link of document.querySelectorAll("figure a[download]")) {
  link.addEventListener("click", () => {
    const drawing = link.closest("figure").querySelector("svg").cloneNode(true);
    const description = document.createElementNS(drawing.namespaceURI, "desc");
    description.textContent = `${link.closest("figure").querySelector("[role=img]").ariaLabel} ${document.body.dataset.source}`;
    drawing.prepend(description);
    link.href = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(drawing))}`;
  });
  link.hidden = false;
}

// Paper has nothing to click, so folded parts open for printing.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details:not([open])")];
  for (const details of opened) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of opened) details.open = false;
});
