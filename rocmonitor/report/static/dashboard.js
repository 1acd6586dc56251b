// Draws the charts that the page carries as JSON, and works its controls.

const form = document.getElementById("controls");
const dataAfter = (element) => JSON.parse(element.nextElementSibling.textContent);
const views = {};

async function draw(chart) {
  // `ast` has Vega interpret its expressions, as the Content-Security-Policy forbids compiling them.
  const options = { actions: false, defaultStyle: false, renderer: "svg", ast: true, tooltip: { disableDefaultStyle: true } };
  const spec = dataAfter(chart);
  const periods = spec.datasets.periods?.filter((period) => period.tip);
  const { view } = await vegaEmbed(chart, spec, options);
  views[chart.parentElement.id] = view;
  if (periods) showNearest(chart, view, periods);
}

// Vega's own tooltips would take an element for each period, which is slow with years of them.
function showNearest(chart, view, periods) {
  const tell = (event, text) => view.tooltip()(null, event, null, text);
  chart.onpointerleave = (event) => tell(event, null);
  chart.onpointermove = chart.onclick = (event) => {
    const x = event.clientX - chart.getBoundingClientRect().left - view.origin()[0] - view.padding().left;
    const time = view.scale("x").invert(x);
    tell(event, periods.reduce((a, b) => (Math.abs(b.time - time) < Math.abs(a.time - time) ? b : a)).tip);
  };
}

// A finger never leaves a chart as a pointer does, so the tooltip goes at the next touch.
addEventListener("pointerdown", () => document.getElementById("vg-tooltip-element")?.classList.remove("visible"));

// The link names the slider's threshold, and it goes to the next view unless something is typed after it.
let movedTo = null;

function keepThreshold(threshold) {
  movedTo = threshold;
  const url = new URL(location.href);
  url.searchParams.set("target", "threshold");
  url.searchParams.set("value", threshold);
  history.replaceState(null, "", url);
  form.elements.value.value = form.elements.value.defaultValue = "";
  document.getElementById("answer")?.remove();
}

function setUpSlider(slider) {
  const { stops, chosen, positives, negatives } = dataAfter(slider);
  const presets = [...document.querySelectorAll(".presets button")];
  const count = (value) => value.toLocaleString("en", { maximumFractionDigits: positives < 100 ? 2 : 0 });
  const rate = (value) => (isNaN(value) ? "–" : value.toLocaleString("en", { style: "percent", maximumSignificantDigits: 3 }));

  slider.oninput = () => {
    const { threshold, label, tp, fp } = stops[slider.value];
    const [tpr, fpr] = [tp / positives, fp / negatives];
    const counts = { tp: count(tp), fp: count(fp), fn: count(positives - tp), tn: count(negatives - fp) };
    const texts = { label, ...counts, tpr: rate(tpr), fpr: rate(fpr), precision: rate(tp / (tp + fp)) };
    for (const cell of document.querySelectorAll("[data-shows]")) cell.textContent = texts[cell.dataset.shows];
    for (const preset of presets) preset.ariaPressed = Number(preset.value) === threshold;
    slider.ariaValueText = label;
    views.roc?.data("chosen", [{ tpr, fpr }]).runAsync();
  };
  slider.onchange = () => keepThreshold(stops[slider.value].threshold);
  const moveTo = (threshold) => {
    slider.value = stops.findIndex((stop) => stop.threshold === threshold);
    slider.oninput();
  };
  for (const preset of presets) {
    preset.onclick = () => {
      moveTo(Number(preset.value));
      slider.onchange();
    };
  }
  moveTo(chosen);
  // A jump within the page has a link of its own, so Back leads to one from before the slider moved.
  addEventListener("popstate", () => movedTo === null || slider.onchange());
}

function showChoice(anchor = "") {
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (!chosen.has("value")) chosen.delete("target");
  if (!chosen.has("value") && movedTo !== null) {
    chosen.set("target", "threshold");
    chosen.set("value", movedTo);
  }
  location.assign(`?${chosen}${anchor}`);
}

function setUpControls() {
  // An arrow key changes a closed select at each step, so the keyboard waits for Enter or the button.
  let isTyping = false;
  form.onkeydown = (event) => {
    isTyping = true;
    if (event.key === "Enter" && event.target.tagName === "SELECT") showChoice();
  };
  form.onpointerdown = () => (isTyping = false);
  form.elements.window.onchange = form.elements.segment.onchange = () => {
    if (!isTyping) showChoice();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    showChoice(document.activeElement.closest("#cutoff") || event.submitter?.closest("#cutoff") ? "#cutoff" : "");
  };
  form.elements.log_fpr?.addEventListener("change", () => showChoice("#pooled"));
  // After Back, a browser restores the choice that led away from this page, which its figures are not of.
  addEventListener("pageshow", () => form.reset());
}

async function main() {
  const slider = document.getElementById("slider");
  if (slider) setUpSlider(slider);
  if (form) setUpControls();
  for (const chart of document.querySelectorAll(".chart")) {
    await draw(chart);
    await new Promise((resolve) => setTimeout(resolve)); // lets the browser paint it before the next
  }
  slider?.oninput();
  views.segments?.addEventListener("click", (_, item) => {
    if (!item?.datum?.segment) return;
    form.elements.segment.value = item.datum.segment;
    showChoice();
  });
  if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView(); // the charts have moved it down
  document.body.dataset.drawn = "";
}

main();
