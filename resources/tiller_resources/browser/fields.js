// What tiller/browser/fields.py asks of one field.
(element, question) => {
  const tidy = (text) => (text || "").replace(/\s+/g, " ").trim().toWellFormed();
  const around = (depth) => {
    const boxes = [];
    for (let box = element.parentElement; box && boxes.length < depth && !box.matches("form,body"); box = box.parentElement)
      boxes.push(box);
    return boxes;
  };

  // In a picker of two lists, an option counts once it has moved to the second.
  const picker = () => {
    if (!element.matches("select[multiple]")) return null;
    for (const box of around(3)) {
      const [from, to, ...more] = box.querySelectorAll("select[multiple]");
      if (!to) continue;
      const follows = (a, b) => a.compareDocumentPosition(b) & Node.DOCUMENT_POSITION_FOLLOWING;
      const movers = [...box.querySelectorAll("a,button,input[type=button]")]
        .filter((button) => follows(from, button) && follows(button, to) && button.type !== "submit");
      return movers.length && !more.length ? { to, movers } : null;
    }
    return null;
  };

  const optionsOf = (list, options) => [...options].map((option) =>
    ({ name: list.name, value: option.value, text: tidy(option.label) }));

  const held = () => {
    const name = element.getAttribute("name") ?? "", to = picker()?.to;
    if (to) return optionsOf(to, to.options);
    if (element.matches("select")) return optionsOf(element, element.selectedOptions);
    if (element.matches("[type=checkbox],[type=radio],[role=checkbox],[role=radio],[role=switch]"))
      return [{ name, value: element.value ?? "", text: String(element.checked ?? element.ariaChecked === "true") }];
    const text = String(element.value ?? element.innerText).toWellFormed();
    if (element.role !== "combobox") return [{ name, value: text, text }];
    for (const box of [element, ...around(4)]) {
      const [behind, ...others] = box.querySelectorAll("select,input[type=hidden]");
      if (others.length) break;
      if (behind?.options) return optionsOf(behind, behind.selectedOptions);
      if (behind) return [{ name: behind.name, value: behind.value, text: tidy(text || box.innerText) }];
    }
    return [{ name, value: tidy(text), text: tidy(text) }];
  };

  return { held, movers: () => picker()?.movers ?? [] }[question]();
}
