// Builds only the cards that are in view. Users' text goes in as text nodes, never as HTML.
const form = document.forms[0].elements, main = document.querySelector("main");
const more = document.getElementById("more");
const names = cards[0]?.systems.map((system) => system.name) ?? [];
const metrics = Object.keys(cards[0]?.systems[0].scores ?? {});
const CARDS_AT_ONCE = 30, PIXELS_PER_POINT = 1.65;
let listed = [];

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function drawGraph({ size: [width, height], objects, shapes, curves, heads }) {
  const drawShape = ([x, y, width, height, node, lines]) => {
    const isObject = node !== null, top = y + (isObject ? 2.5 : 1);
    return svg("g", isObject ? { class: "object", color: objects[node][3] } : { class: "relation" },
      svg("rect", { x, y, width, height, rx: 3 }),
      lines.map(([text, baseline, size, italic]) => svg("text", {
        x: x + width / 2, y: top + baseline, "font-size": size, "font-style": italic ? "italic" : "normal",
      }, text)));
  };
  return svg("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, width: PIXELS_PER_POINT * width },
    curves.map((points) => svg("path", { d: `M${points.slice(0, 2)}C${points.slice(2)}` })),
    heads.map((points) => svg("polygon", { points })),
    shapes.map(drawShape));
}

function drawBox([left, top, right, bottom], text, kind, style) {
  const inset = [top, 1 - right, 1 - bottom, left].map((x) => `${100 * x}%`).join(" ");
  return html("div", { class: `box ${kind}`, style: `inset: ${inset}; ${style}` }, text && html("span", {}, text));
}

// Lights up what a word attended to. Without weights, shows the graph's own boxes.
function attend(article, { graph }, nodes = [], weights = []) {
  const peak = Math.max(...weights), objects = graph?.objects ?? [];
  const attended = nodes
    .map((node, place) => ({ ...node, weight: weights[place] }))
    .filter(({ weight }) => weight >= peak / 4)
    .sort((a, b) => b.weight - a.weight);
  const title = ({ label, weight }) => `${label} ${Math.round(100 * weight)}%`;
  const hasBox = ({ box }) => box[2] > box[0];
  const boxes = attended.length
    ? attended.filter(hasBox).map((node) =>
        drawBox(node.box, title(node), "attended", `opacity: ${0.3 + (0.7 * node.weight) / peak}`))
    : objects.filter(([, , box, , isContext]) => box && !isContext).map(([name, , box, colour]) =>
        drawBox(box, objects.length <= 8 && name, "", `color: ${colour}`));
  article.querySelector(".boxes")?.replaceChildren(...boxes);
  article.querySelector(".nodes").replaceChildren(
    ...attended.map((node) => html("span", { class: "node attended" }, title(node))));
  article.querySelectorAll(".graph g").forEach((shape, place) => {
    const [node, lines] = graph.shapes[place].slice(4);
    const [, label, box] = objects[node] ?? [];
    const predicates = lines.map(([text]) => text).join(" ").split(", ");
    shape.classList.toggle("attended", attended.some((one) => node === null
      ? predicates.includes(one.label)
      : one.label === label && (!box || !hasBox(one) || `${box}` === `${one.box}`)));
  });
}

const score = (card, place) => card.systems[place].scores[form.metric.value] ?? 0;
const gain = (card, place) => score(card, place) - score(card, form.baseline.value);
const ORDERS = {
  "in any order": () => 0,
  ...(names.length > 1 && {
    "where it wins most against": (card, place) => -gain(card, place),
    "where it loses most against": gain,
  }),
  "where it scores best": (card, place) => -score(card, place),
  "where it scores worst": score,
  "where it invents most objects": (card, place) => -card.systems[place].invented.length,
};

function drawScore(card, place) {
  const digits = form.metric.value in titles ? 1 : 3, difference = gain(card, place);
  return html("dd", { class: "score" }, score(card, place).toFixed(digits), " ",
    difference && html("span", { class: difference > 0 ? "win" : "loss" },
      `(${difference > 0 ? "+" : "−"}${Math.abs(difference).toFixed(digits)})`));
}

function drawCard(card) {
  const article = html("article", {}), { graph } = card;
  const drawWords = ({ caption, words, nodes, weights }, system) => {
    if (!weights) return caption || html("span", { class: "quiet" }, "No caption.");
    return words.flatMap((text, place) => {
      const word = html("span", { class: "word", tabindex: 0, "data-system": system }, text);
      word.onpointerenter = word.onfocus = () => attend(article, card, nodes, weights[place]);
      word.onpointerleave = word.onblur = () => attend(article, card);
      return [word, " "];
    });
  };
  const captions = card.systems.flatMap((system, place) => [
    html("dt", { class: "quiet" }, system.name),
    html("dd", {}, drawWords(system, place),
      system.invented?.length && html("span", { class: "invented" }, `invents ${system.invented.join(", ")}`)),
    metrics.length && drawScore(card, place),
  ]);
  const references = card.references.length ? [
    html("dt", { class: "quiet" }, "References"),
    html("dd", { class: "quiet" }, card.references.map((text) => html("div", {}, text))),
  ] : [];
  const photo = card.photo && html("img", { src: card.photo, alt: "" });
  if (photo) photo.onerror = () => photo.remove(); // It is linked, and the page has moved.
  const hasBoxes = graph ? graph.objects.some(([, , box]) => box) : card.systems[0].nodes?.length;
  filled(article, {}, [
    (photo || hasBoxes) &&
      html("div", { class: "scene", style: `aspect-ratio: ${card.aspect}` }, photo, hasBoxes && html("div", { class: "boxes" })),
    html("div", { class: "body" },
      html("h3", {}, card.name),
      html("dl", { class: "captions" }, captions, references),
      graph && drawGraph(graph),
      graph?.note && html("div", { class: "note quiet" }, graph.note),
      html("div", { class: "nodes" })),
  ]);
  attend(article, card);
  return article;
}

function showMore() {
  const shown = main.childElementCount;
  main.append(...listed.slice(shown, shown + CARDS_AT_ONCE).map(drawCard));
  more.hidden = main.childElementCount === listed.length;
}

function refresh() {
  const wanted = form.search.value.trim().toLowerCase(), key = ORDERS[form.order.value];
  const texts = (card) => [card.name, ...card.systems.map(({ caption }) => caption), ...card.references];
  listed = cards
    .filter((card) => texts(card).some((text) => text.toLowerCase().includes(wanted)))
    .sort((a, b) => key(a, form.system.value) - key(b, form.system.value));
  form.baseline.hidden = !form.order.value.endsWith("against");
  form.count.value = `${listed.length.toLocaleString("en")} of ${cards.length.toLocaleString("en")} images`;
  main.replaceChildren();
  showMore();
}

function offer(select, options, chosen) {
  select.append(...options.map(([value, text]) => new Option(text, value, false, value === chosen)));
}
const base = Math.max(names.indexOf(baseline), 0);
offer(form.system, [...names.entries()], names.findIndex((_, place) => place !== base));
offer(form.baseline, [...names.entries()], base);
offer(form.order, Object.keys(ORDERS).map((order) => [order, order]));
offer(form.metric, metrics.map((key) => [key, titles[key] ?? key]), metric);
form.system.hidden = names.length < 2;
for (const label of document.querySelectorAll("form label")) label.hidden = !metrics.length;
document.getElementById("hint").hidden = !cards.some((card) => card.systems.some(({ weights }) => weights));
document.forms[0].oninput = () => {
  const top = main.offsetTop - document.forms[0].offsetHeight;
  refresh();
  scrollTo(0, Math.min(scrollY, top));
};
more.onclick = showMore;
refresh();
new IntersectionObserver(([end]) => end.isIntersecting && showMore(), { rootMargin: "600px" }).observe(more);
