// Draws where a captioner looked as it wrote each word.

function place(element, [left, top, right, bottom]) {
  const share = (value) => `${100 * value}%`;
  Object.assign(element.style, { left: share(left), top: share(top), width: share(right - left), height: share(bottom - top) });
}

// One pixel for each cell; the browser smooths them as it enlarges the canvas.
function drawGrid(layer, weights, view) {
  const canvas = add(layer, "canvas", "");
  const side = (canvas.width = canvas.height = Math.sqrt(weights.length));
  const top = Math.max(4 / weights.length, ...weights);
  const pixels = Uint8ClampedArray.from(weights.flatMap((weight) => [255, 0, 0, (190 * weight) / top]));
  canvas.getContext("2d").putImageData(new ImageData(pixels, side), 0, 0);
  place(canvas, view);
}

function drawBoxes(layer, weights, boxes) {
  const top = Math.max(...weights);
  const shown = [...weights.keys()].filter((i) => weights[i] > 0.2 * top).sort((a, b) => weights[a] - weights[b]);
  for (const index of shown.slice(-5)) {
    const box = add(layer, "div", "box");
    add(box, "span", "", weights[index].toFixed(2));
    box.style.borderWidth = `${1 + 4 * weights[index]}px`;
    place(box, boxes[index]);
  }
  // Boxes often coincide, so a label moves right until it covers no stronger one.
  const settled = [];
  for (const label of [...layer.querySelectorAll("span")].reverse()) {
    const covers = (b, a = label.getBoundingClientRect()) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    for (let shift = 8; settled.some((other) => covers(other)); shift += 8) label.style.left = `${shift}px`;
    settled.push(label.getBoundingClientRect());
  }
}

// Writes the entry's words into `line`. Pointing at one, or reaching it with the arrow keys, draws its attention on
// `picture`. The line is one stop for the Tab key, and its words can be selected like any text.
function linkWords(line, picture, note, entry) {
  picture.querySelector(".layer")?.remove();
  const layer = add(picture, "div", "layer");
  let chosen = -1;
  const show = (step) => {
    layer.replaceChildren();
    picture.classList.toggle("active", step >= 0);
    words.forEach((word, index) => word.classList.toggle("active", index === step));
    note.textContent = step >= 0 && entry.sentinel ? `sentinel: ${percent(entry.sentinel[step])}` : "\u00a0";
    if (step >= 0 && entry.grid) drawGrid(layer, entry.grid[step], entry.view);
    if (step >= 0 && entry.objects && entry.boxes) drawBoxes(layer, entry.objects[step], entry.boxes);
  };
  line.replaceChildren();
  const words = entry.words.map((text, step) => {
    const isEnd = text === "<END>";
    const word = add(line, "span", isEnd ? "word end" : "word", isEnd ? "∎" : text);
    if (isEnd) Object.assign(word, { ariaHidden: "true", title: "The end of the caption" });
    line.append(" ");
    word.onpointerenter = () => show(step);
    word.onpointerleave = () => show(chosen);
    word.onclick = () => show((chosen = step));
    return word;
  });
  line.tabIndex = 0;
  line.onblur = () => show((chosen = -1));
  line.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    show((chosen = Math.min(Math.max(chosen + step, 0), words.length - 1)));
  };
}
