const form = document.querySelector("#viewer form");
if (form) {
  const show = () => {
    const { variant, rank } = form.elements;
    for (const panel of document.querySelectorAll("#viewer .panel")) {
      panel.hidden = panel.dataset.variant !== variant.value || panel.dataset.rank !== rank.value;
    }
  };
  form.hidden = false;
  form.addEventListener("change", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  show();
}

// Paper has nothing to click, so folded tables open for printing.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details:not([open])")];
  for (const details of opened) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of opened) details.open = false;
});
