// A client-rendered catalogue: an empty shell, a data request, then a few thousand elements with some faults.
import React from "react";
import ReactDOM from "react-dom/client";

const h = React.createElement;

function Card({ item }) {
  return h(
    "li",
    { className: "card" },
    h("img", { src: "/picture.svg", width: 64, height: 64, alt: item.id % 17 ? item.name : undefined }),
    h("h2", null, h("a", { href: `/section/${item.id % 20}` }, item.name)),
    h("p", null, item.text),
    h("span", { className: item.id % 11 ? "badge" : "badge faint" }, `${item.id % 9} in stock`),
    h("button", { "aria-pressed": false }, item.id % 23 ? "Save" : h("svg", { width: 12, height: 12 })),
  );
}

function App() {
  const [items, setItems] = React.useState();
  React.useEffect(() => void fetch(`/api${location.pathname}`).then((reply) => reply.json()).then(setItems), []);
  if (!items) return null;
  const narrow = matchMedia("(max-width: 600px)").matches;
  const links = [...Array(20).keys()].map((n) => h("a", { key: n, href: `/section/${n}` }, `Section ${n} `));
  return h(
    React.Fragment,
    null,
    h("header", null, h("nav", null, narrow ? links.slice(0, 10) : links), h("input", { type: "search" })),
    h("main", null, h("h1", null, "Catalogue"), h("ul", null, items.map((item) => h(Card, { key: item.id, item })))),
  );
}

ReactDOM.createRoot(document.getElementById("root")).render(h(App));
