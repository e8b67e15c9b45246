// Lighting up the nodes that a search finds, or a chosen node with its neighbours.

function enliven(network) {
  const [chart, caption, search] = [".chart", ".chosen", "input"].map((selector) => network.querySelector(selector));
  const nodes = [...chart.querySelectorAll(".node")];
  const edges = [...chart.querySelectorAll(".edge")].map((edge) => [edge, edge.dataset.ends.split(" ")]);
  const labels = (some) => some.slice(0, 8).map((node) => node.dataset.label).join(" · ") + (some.length > 8 ? " · …" : "");

  function light(lit, centre, ...text) {
    chart.classList.toggle("narrowed", text.length > 0);
    nodes.forEach((node) => node.classList.toggle("lit", lit.includes(node)));
    edges.forEach(([edge, ends]) => edge.classList.toggle("lit", ends.includes(centre)));
    fill(caption, text).hidden = !text.length;
  }

  function chooseNode(event) {
    const node = event.target.closest(".node");
    if (!node) return light([]);
    const ids = edges.flatMap(([, ends]) => (ends.includes(node.dataset.node) ? ends : []));
    const neighbours = nodes.filter((other) => other !== node && ids.includes(other.dataset.node));
    light([node, ...neighbours], node.dataset.node, make("b", {}, node.querySelector("title").textContent),
      neighbours.length > 0 && make("div", {}, `Like: ${labels(neighbours)}`));
  }

  chart.addEventListener("click", chooseNode);
  nodes.forEach((node) => node.addEventListener("keydown", (event) => event.key === "Enter" && chooseNode(event)));
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    const found = nodes.filter((node) => node.dataset.label.toLowerCase().includes(wanted));
    if (wanted) light(found, null, make("b", {}, `${number(found.length)} found among those drawn`), make("div", {}, labels(found)));
    else light([]);
  });
}

document.querySelectorAll("#network").forEach(enliven);
