// The ways on from a page, as tiller/browser/site_search.py describes them.
() => {
  const MAX_LINKS = 20000, MAX_TEXT = 200;
  const short = (text) => (text || "").replace(/\s+/g, " ").trim().slice(0, MAX_TEXT).toWellFormed();
  const entry = (node) => node && node.textContent.length < 2 * MAX_TEXT ? node.textContent : "";

  // In an index or a list, the words that say what a link is for stand beside it or above it.
  const about = (link) => {
    const item = link.closest("dt,li,tr");
    const below = item?.matches("dt") && item.nextElementSibling;
    const above = item?.matches("dt") && item.parentElement.closest("dd")?.previousElementSibling;
    return short([entry(above), entry(item), below?.matches?.("dd") ? entry(below) : ""].join(" "));
  };
  const LINK = "a[href]:not([rel~=alternate])";  // not this page in another language
  const links = [...document.querySelectorAll(LINK)].slice(0, MAX_LINKS).map((link) => ({
    url: String(link.href), label: short(link.textContent || link.title), about: about(link),
  }));

  // Only forms that are sent by GET, which changes nothing.
  const searches = [], filters = [];
  for (const form of document.forms) {
    const attribute = (name) => Element.prototype.getAttribute.call(form, name) ?? "";
    const all = (selector) => [...Element.prototype.querySelectorAll.call(form, selector)];
    if (!/^(get)?$/i.test(attribute("method")) || all("[type=password]").length) continue;
    const address = (name, value) => {
      const url = new URL(attribute("action"), document.baseURI);
      url.search = new URLSearchParams([...new FormData(form)].filter(([key]) => key !== name));
      url.hash = "";
      url.searchParams.append(name, value);
      return url.href;
    };
    const saysSearch = /search/i.test(form.outerHTML);
    for (const field of all("input[name]"))
      if (field.type === "search" || (field.type === "text" && (saysSearch || field.name === "q")))
        searches.push(address(field.name, ""));
    for (const box of all("[type=checkbox][name],[type=radio][name]"))
      filters.push({ url: address(box.name, box.value), label: short(box.labels[0]?.textContent) });
    for (const option of all("select[name] option").slice(0, 1000))
      filters.push({ url: address(option.closest("select").name, option.value), label: short(option.label) });
  }

  // Sphinx and MkDocs search in the browser, in an index that can be read whole.
  const sphinx = document.querySelector("script[src*='_static/documentation_options.js']");
  const mkdocs = document.querySelector("script[src*='search/main.js'],script[src*='assets/javascripts/bundle']");
  const index = sphinx ? new URL("../searchindex.js", sphinx.src).href
    : mkdocs ? mkdocs.src.replace(/(search\/main|assets\/javascripts\/bundle)[^/]*$/, "search/search_index.json") : "";
  const is_by_folder = typeof DOCUMENTATION_OPTIONS == 'object' && DOCUMENTATION_OPTIONS.BUILDER === "dirhtml";
  return JSON.stringify({ links, searches, filters, index, is_by_folder });
}
