// Showing SQL.

const KEYWORD = new RegExp(`(?<![\\w"'\`.[])(${data.keywords.join("|")})(?![\\w"'\`\\]])`);

const highlighted = (sql) => sql.split(KEYWORD).map((part, at) => (at % 2 ? make("b", {}, part) : part));

function copyable(title, sql) {
  const block = make("pre", {}, highlighted(sql));
  function copy(event) {
    getSelection().selectAllChildren(block);
    // Unlike the clipboard API, this works in a page opened over plain HTTP and in a notebook's frame.
    event.target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  return make("div.remedy", {}, make("h4", {}, title, make("button.link.copy", { click: copy }, "Copy")), block);
}
