// Reads what a person would see, as tiller/browser/page.py describes it.
// `known.elements` holds the controls met so far in this document, out of the page's reach.
(known) => {
  const MAX_TEXT = 1_000_000, MAX_CONTROLS = 5000, MAX_LABEL = 200, MAX_OPTIONS = 1000;
  const MENU = "nav,[role=navigation],[role=banner],[role=contentinfo],[role=menu]";
  const CONTROL = "a[href],button,input,select,textarea,summary,[role=button],[role=checkbox]," +
    "[role=switch],[role=radio],[role=combobox],[role=tab],[contenteditable=true],[contenteditable='']";
  const FIELD = "input:not([type=hidden]),select,textarea,[role=combobox],[role=radio],[contenteditable]";
  const MESSAGE = /message|alert|notice|flash|toast|error|success|warning/i;
  const tidy = (text) => (text || "").replace(/\s+/g, " ").trim().toWellFormed();
  const short = (text) => tidy(text).slice(0, MAX_LABEL).toWellFormed();
  const shown = (element) => element.checkVisibility({ visibilityProperty: true });
  const refs = new Map(known.elements.map((element, index) => [element, index]));
  const passages = [], controls = [], statuses = [], messages = [];
  const trail = [];  // [rank, text] of the headings in force, nearest first
  let cell = null, is_code = false, top = "", run = "", own = "", size = 0, is_cut = false;

  // A label that wraps its control would otherwise take in every option.
  const wordsOf = (node) => node.nodeType === Node.TEXT_NODE ? node.data
    : node.matches?.("select,textarea,script,style") ? "" : [...node.childNodes].map(wordsOf).join("");

  // A script often hides a list, and draws its own just after it.
  const listBehind = (element) => {
    for (let node = element, depth = 0; node && depth < 4; node = node.parentElement, depth++) {
      const list = node.previousElementSibling;
      if (list?.matches("select")) return !shown(list) || list.offsetWidth <= 1 ? list : null;
    }
    return null;
  };
  const isRedrawn = (list) => !!list.nextElementSibling && shown(list.nextElementSibling) &&
    !list.nextElementSibling.matches("label,select,input,button");
  const isSearch = (element) => element.role === "combobox" && !element.matches("select");

  // The words just before a field or its set, as in the cell to its left, or a heading above.
  const captionOf = (members) => {
    const own = new Set(members.flatMap((member) => [...member.labels || []]));
    let node = members[0];
    for (let depth = 0; node && depth < 5 && !node.matches("form,body"); depth++) {
      for (let before = node.previousSibling; before; before = before.previousSibling) {
        if (before.matches?.(FIELD) || before.querySelector?.(FIELD)) return "";
        const text = before.nodeType === Node.TEXT_NODE ? before.data : before.innerText;
        if (!own.has(before) && /\p{L}/u.test(text ?? "") && (before.data || shown(before))) return short(text);
      }
      node = node.parentElement;
    }
    return "";
  };

  const namedBy = (element) => (element.getAttribute("aria-labelledby") || "").split(/\s+/)
    .map((id) => element.getRootNode().getElementById(id)).filter(Boolean).map(wordsOf).join(" ");

  const groupOf = (element, kind) => {
    const box = element.closest("fieldset,[role=radiogroup],[role=group]");
    const title = box && short(box.querySelector("legend")?.textContent || namedBy(box) || box.ariaLabel);
    const peers = ["radio", "checkbox"].includes(kind) && element.name ? element.form?.elements[element.name] : null;
    const set = peers?.length ? [...peers] : kind === "radio" ? [element] : [];
    const isOwn = title && box.querySelectorAll(FIELD).length === set.length;
    return (set.length && !isOwn && captionOf(set)) || title || "";
  };

  // How the page's own markup colours a message.
  const toneOf = (element) => {
    const marks = `${element.getAttribute("class")} ${element.id}`;
    return /error|danger|negative|warning/i.test(marks) ? "bad" : /success|positive|\bok\b/i.test(marks) ? "good" : "";
  };

  const labelOf = (element) => {
    if (isSearch(element) && listBehind(element)) return labelOf(listBehind(element));
    const isField = element.matches("input,select,textarea,[contenteditable],[role=combobox]");
    const isButton = element.matches("input[type=submit],input[type=button],input[type=reset]");
    return [
      namedBy(element), element.getAttribute("aria-label"),
      [...element.labels || []].map(wordsOf).join(" "),
      isButton ? element.value || element.type : isField ? element.placeholder : element.innerText,
      element.matches("[type=radio],[type=checkbox]") ? element.nextSibling?.data : "",
      isField && !isButton && !element.labels?.length ? captionOf([element]) : "",
      element.title, element.alt, element.querySelector("img[alt]")?.alt, element.getAttribute("name"),
    ].map(short).find(Boolean) || "";
  };

  const kindOf = (element) => {
    const { type, role } = element;
    if (element.matches("select")) return "select";
    if (isSearch(element)) return "search";
    if (type === "checkbox" || role === "checkbox" || role === "switch") return "checkbox";
    if (type === "radio" || role === "radio") return "radio";
    if (element.matches("a[href]")) return "link";
    if (element.form && (type === "submit" || type === "image")) return "submit";
    if (type === "password" || /cc-|password|one-time/.test(element.autocomplete)) return "secret";
    if (["button", "reset", "submit", "image"].includes(type)) return "button";
    return element.matches("input,textarea,[contenteditable]") ? "text" : "button";
  };

  const valueOf = (element, kind) => ({
    select: () => short([...element.selectedOptions].map((option) => option.label).join(", ")),
    search: () => short(element.value || element.innerText),
    checkbox: () => String(element.checked ?? element.ariaChecked === "true"),
    radio: () => String(element.checked ?? element.ariaChecked === "true"),
    secret: () => "•".repeat(element.value.length),
    text: () => String(element.value ?? element.innerText).slice(0, MAX_TEXT).toWellFormed(),
  })[kind]?.() ?? "";

  const note = (element, in_menu) => {
    if (element.matches(":disabled,[type=file],[readonly]:not([role=combobox])")) return;
    if (element.matches("select") && (!shown(element) || element.offsetWidth <= 1) &&
      element.nextElementSibling?.querySelector("[role=combobox]")) return;
    if (controls.length === MAX_CONTROLS) return void (is_cut = true);
    if (!refs.has(element)) refs.set(element, known.elements.push(element) - 1);
    const kind = kindOf(element);
    const field = (kind === "search" && listBehind(element)) || element;
    const action = () => new URL(element.getAttribute("formaction") ??
      Element.prototype.getAttribute.call(element.form, "action") ?? "", document.baseURI).href;
    controls.push({
      ref: known.first + refs.get(element), kind, in_menu, label: labelOf(element),
      value: valueOf(element, kind), name: short(field.getAttribute("name")),
      group: groupOf(element, kind),
      form: [...document.forms].indexOf(field.form ?? (kind === "link" ? null : element.closest("form"))),
      options: [...element.options || []].filter((option) => !option.disabled)
        .slice(0, MAX_OPTIONS).map((option) => short(option.label)),
      target: kind === "link" ? String(element.href) : kind === "submit" ? action() : "",
    });
  };

  // Text that is all links, buttons and labels is no passage.
  const flush = () => {
    const text = tidy(run);
    if (/[\p{L}\p{N}]/u.test(own)) {
      if ((size += text.length) > MAX_TEXT) is_cut = true;
      else {
        const [heading = "", ...outer] = [...cell ? [cell.column] : [], ...trail.map((h) => h[1])];
        const row = cell?.row ?? "";
        passages.push({ heading, outer, row, is_code, text: row ? `${row}: ${text}` : text });
      }
    }
    run = own = "";
  };

  // Only where the table's first row heads its columns, and no cell of this row spans several.
  const placeOf = (node) => {
    const row = node.parentElement, head = node.closest("table")?.rows[0];
    if (!head || row === head || row.cells?.length !== head.cells.length) return null;
    if (head.cells.length < 2 || ![...head.cells].slice(1).every((th) => th.matches("th"))) return null;
    const column = short(head.cells[node.cellIndex].innerText);
    return { column, row: node.cellIndex ? short(row.cells[0].innerText) : "" };
  };

  // A term ranks below h6, and below the terms of the lists around its own.
  const termRank = (node, list = node?.closest("dl,details")) => list ? termRank(list.parentElement) + 1 : 7;

  const walk = (node, inMenu, inControl, isVisible) => {
    if (node.nodeType === Node.TEXT_NODE && isVisible && !inMenu) {
      run += node.data;
      if (!inControl) own += node.data;
    }
    if (node.nodeType !== Node.ELEMENT_NODE) return;
    const { display, visibility } = getComputedStyle(node);
    if (node.matches("select") && isVisible && display === "none" && isRedrawn(node)) note(node, inMenu);
    if (display === "none" || node.matches("noscript,svg,iframe")) return;
    inMenu ||= node.matches(MENU) ||
      (node.matches("header,footer,aside") && !node.closest("main,article,section"));
    if (node.matches(CONTROL) && shown(node)) note(node, inMenu);
    if (node.matches("select,textarea")) return;
    const isStatus = node.matches("output,[role=status],[role=alert],[aria-live]");
    if (isStatus && short(node.innerText)) statuses.push(short(node.innerText));
    if ((isStatus || MESSAGE.test(node.getAttribute("class")) || toneOf(node)) && messages.length < 50 &&
      !node.matches(`${CONTROL},label,body`) && !node.querySelector(FIELD) && short(node.innerText))
      messages.push({ text: short(node.innerText), tone: toneOf(node) });
    const isHeading = node.matches("h1,h2,h3,h4,h5,h6,dt,summary");
    const place = node.matches("td,th") && placeOf(node), outerCell = cell;
    const isBlock = place || !/^(inline|contents|table-cell)/.test(display);
    if (isBlock) flush();
    if (place) cell = place;
    if (node.matches("pre")) is_code = document.contentType !== "text/plain";
    if (node.matches("h1") && !inMenu) top ||= short(node.innerText);
    if (isHeading && !inMenu) {
      const rank = Number(node.localName[1]) || termRank(node);
      while (trail[0]?.[0] >= rank) trail.shift();
      trail.unshift([rank, short(node.innerText)]);
    }
    if (node.matches("br") || display === "table-cell") run += " ";
    const assigned = node.assignedNodes?.() ?? [];
    for (const child of assigned.length ? assigned : (node.shadowRoot ?? node).childNodes)
      walk(child, inMenu, inControl || isHeading || node.matches(`${CONTROL},label,legend`),
        visibility === "visible");
    if (isBlock) flush();
    cell = outerCell;
    if (node.matches("pre")) is_code = false;
    if (node.matches("dl,details")) while (trail[0]?.[0] >= termRank(node)) trail.shift();
  };

  if (document.body) walk(document.body, false, false, true);
  return {
    url: location.href, title: short(document.title), heading: top, passages, controls,
    statuses: statuses.slice(0, 20), messages, is_cut,
  };
}
