// Fills a blank tab with what most pages have, faults included, so that auditing it compiles most of what an audit runs.
cwac.warmUp = () => {
  document.body.innerHTML = `<main><h1>Title</h1><p>Some words and <a href="#a">a link</a></p><ul><li>One</ul>
    <p style="color: #999">Pale</p><img><input><label>Name <input autocomplete="name"></label>
    <nav role="navigation" aria-label="Main"><button aria-expanded="false"></button></nav></main>`;
};
