// Let the keyboard reach an equation or a table that scrolls on a narrow screen.
addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  for (const box of document.querySelectorAll("div.math, .output.text_html")) {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
  }
});

// A notebook is saved, not shown as JSON.
addEventListener("DOMContentLoaded", () => {
  for (const link of document.querySelectorAll('a[href$=".ipynb"]')) link.download = "";
});

// Draw a minus over the hyphen of a negative number in a table. A copy gets the hyphen.
addEventListener("DOMContentLoaded", () => {
  for (const cell of document.querySelectorAll(".cell_output :is(td, th)")) {
    if (/^-(\d|inf)/.test(cell.innerHTML)) cell.innerHTML = `<span class="minus">-</span>${cell.innerHTML.slice(1)}`;
  }
});

// Keep a formula on one line with the punctuation or suffix that follows it.
addEventListener("DOMContentLoaded", () => {
  for (const formula of document.querySelectorAll("span.math")) {
    const next = formula.nextSibling;
    const tail = next?.nodeType === Node.TEXT_NODE && /^[.,;:?)’\w-]+/.exec(next.data);
    if (!tail) continue;
    const pair = document.createElement("span");
    pair.style.whiteSpace = "nowrap";
    formula.before(pair);
    pair.append(formula, tail[0]);
    next.deleteData(0, tail[0].length);
  }
});
