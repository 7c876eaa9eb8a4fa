const form = document.querySelector("#viewer form");
if (form) {
  const { explanation, other, sample } = form.elements;
  const picks = () => JSON.parse(explanation.selectedOptions[0].dataset.picks);
  const buttons = [...form.querySelectorAll("button")];

  const show = () => {
    for (const scene of document.querySelectorAll("#viewer .sample")) {
      scene.hidden = scene.dataset.sample !== sample.value;
      const wanted = [`${explanation.value} own`, `${explanation.value} control`, `${other.value} own`];
      const panels = [...scene.querySelectorAll("[data-role]")];
      for (const panel of panels) {
        const place = wanted.indexOf(`${panel.dataset.explanation} ${panel.dataset.role}`);
        panel.hidden = place < 0;
        panel.style.order = place + 1;
      }
      scene.querySelector(".absent").hidden = panels.filter((panel) => !panel.hidden).length === new Set(wanted).size;
    }
    for (const button of buttons) button.ariaPressed = String(picks()[button.value]) === sample.value;
  };

  // The history holds the choice, so that Back brings the controls and the picture back together.
  const remember = () => history.replaceState([explanation.value, other.value, sample.value], "");
  const restore = () => {
    if (history.state) [explanation.value, other.value, sample.value] = history.state;
    sample.value ||= picks()[buttons[0].value];
    show();
    remember();
  };
  form.addEventListener("change", () => (show(), remember()));
  for (const button of buttons) {
    button.addEventListener("click", () => {
      sample.value = picks()[button.value];
      show();
      remember();
    });
  }
  addEventListener("pageshow", restore);
  addEventListener("popstate", restore);
  form.hidden = false;
  restore();
}

// Paper has nothing to click, so folded tables open for printing.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details:not([open], .folds)")];
  for (const details of opened) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of opened) details.open = false;
});
