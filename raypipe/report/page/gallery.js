// `cell` and `cells` are names as a CSV file spells them. `rest` is the lines of the decisions that have no card,
// or null if the page could not hold them.
function gallery(section, { cards, classes, cells, rest, table }) {
  const DROP = -1, [byClass, byAction] = section.querySelectorAll("select"), save = section.querySelector(".save");
  const nameOf = (label) => (label === DROP ? "(dropped)" : classes[label]);
  const edited = (card) => card.chosen !== card.label;
  let unsaved = false, matching = 0;
  for (const card of cards) card.chosen = card.label;

  function count() {
    const corrected = cards.filter(edited).length;
    section.querySelector("output").value = `${matching} images, ${corrected} corrected`;
    save.disabled = rest === null && !corrected;
  }

  function draw(card) {
    const menu = element("select", { ariaLabel: `Label of ${card.id}` }), figure = element("figure");
    const choose = (label) => {
      unsaved ||= label !== card.chosen;
      card.chosen = label;
      if (menu.length <= 1) menu.replaceChildren(new Option(nameOf(label), label));
      menu.value = label;
      figure.classList.toggle("edited", edited(card));
      count();
    };
    // A thousand classes on every card would make the page slow.
    menu.onfocus = menu.onpointerdown = () => {
      if (menu.length > 1) return;
      menu.replaceChildren(...[DROP, ...classes.keys()].map((label) => new Option(nameOf(label), label)));
      menu.value = card.chosen;
    };
    menu.onchange = () => choose(Number(menu.value));
    const sure = card.confidence === null ? "" : `confidence ${card.confidence.toFixed(2)}`;
    const decision = `${classes[card.given]} → ${nameOf(card.label)}`;
    figure.append(
      card.picture
        ? element("img", { src: `data:image/jpeg;base64,${card.picture}`, alt: "" })
        : element("div", { className: "gone" }, "no picture"),
      element("figcaption", {}, element("b", {}, decision), element("div", { title: card.id }, card.id), sure),
      menu,
      element("button", { onclick: () => choose(card.given), title: "Keep the given label" }, "As given"),
      element("button", { onclick: () => choose(DROP) }, "Drop"),
    );
    choose(card.chosen);
    return figure;
  }

  const show = pager(section, 42, draw);
  const actions = { "": () => true, relabel: (card) => card.label !== DROP, drop: (card) => card.label === DROP, edited };
  const present = new Set(cards.flatMap((card) => [card.given, card.label]));
  byClass.append(...[...classes.keys()].filter((label) => present.has(label)).map((label) => new Option(classes[label], label)));
  byClass.onchange = byAction.onchange = () => {
    const inClass = (card) => !byClass.value || [card.given, card.label, card.chosen].includes(Number(byClass.value));
    const found = cards.filter(inClass).filter(actions[byAction.value]);
    matching = found.length;
    show(found);
    count();
  };
  byClass.onchange();

  save.onclick = () => {
    const line = (card) => `${card.cell},${cells[card.given]},${cells[card.chosen] ?? ""}`;
    const [download, parts] =
      rest === null
        ? ["corrections.csv", ["id,given,label,amends\n", ...cards.filter(edited).map((card) => `${line(card)},${table}\n`)]]
        : ["reviewed-labels.csv", ["id,given,label\n", ...cards.map((card) => `${line(card)}\n`), rest]];
    element("a", { download, href: URL.createObjectURL(new Blob(parts, { type: "text/csv" })) }).click();
    unsaved = false;
  };
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}
