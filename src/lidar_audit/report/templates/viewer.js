"use strict";
(() => {
  const { scenes, colours } = JSON.parse(document.getElementById("scenes").textContent);
  const form = document.getElementById("viewer");
  const canvas = form.querySelector("canvas");
  const pen = canvas.getContext("2d");
  const camera = { turn: 0.7, tilt: 0.35, zoom: 1 };
  const DISTANCE = 1600, LOOKS_AT = 90, IN_VIEW = 640; // centimetres
  const EDGES = [0, 1, 2, 3].flatMap((k) => [[k, (k + 1) % 4], [k + 4, ((k + 1) % 4) + 4], [k, k + 4]]);

  function project(xyz, row) {
    const [x, y, z] = [xyz[3 * row], xyz[3 * row + 1], xyz[3 * row + 2] - LOOKS_AT];
    const right = x * Math.cos(camera.turn) - y * Math.sin(camera.turn);
    const away = x * Math.sin(camera.turn) + y * Math.cos(camera.turn);
    const up = z * Math.cos(camera.tilt) + away * Math.sin(camera.tilt);
    const depth = DISTANCE + away * Math.cos(camera.tilt) - z * Math.sin(camera.tilt);
    const { clientWidth: width, clientHeight: height } = canvas;
    const scale = (camera.zoom * Math.min(width, 1.5 * height) * DISTANCE) / IN_VIEW / Math.max(depth, 1);
    return [width / 2 + right * scale, height / 2 - up * scale];
  }

  function dots(xyz, colour, size) {
    pen.fillStyle = colour;
    for (let row = 0; row < xyz.length / 3; row++) {
      const [x, y] = project(xyz, row);
      pen.fillRect(x - size / 2, y - size / 2, size, size);
    }
  }

  function lines(xyz, edges, colour, width, dashes = []) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width });
    pen.setLineDash(dashes);
    pen.beginPath();
    for (const [from, to] of edges) {
      pen.moveTo(...project(xyz, from));
      pen.lineTo(...project(xyz, to));
    }
    pen.stroke();
  }

  function draw() {
    const scene = scenes[form.example.value];
    const triggered = form.scan.value === "triggered";
    const view = scene.views[form.model.value + (triggered ? "" : "_untriggered")];
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    for (let at = -400; at <= 400; at += 100) {
      lines([at, -400, 0, at, 400, 0, -400, at, 0, 400, at, 0], [[0, 1], [2, 3]], "#e3e7eb", 1);
    }
    dots(triggered ? scene.points : scene.points.concat(scene.hidden), colours.scan, 2);
    if (triggered) dots(scene.trigger, colours.trigger, 3);
    lines(scene.truth, EDGES, colours.truth, 1.2, [5, 4]);
    for (const box of view.boxes) lines(box.corners, EDGES, box.colour, 1.8);

    const outcome = Object.assign(document.createElement("b"), { textContent: view.outcome });
    form.outcome.replaceChildren(outcome, view.boxes.length ? ":" : ": no box found");
    for (const box of view.boxes) {
      const label = Object.assign(document.createElement("span"), { textContent: box.label });
      label.style.color = box.colour;
      form.outcome.append(" ", label);
    }
  }

  function move(turn, tilt, zoom) {
    camera.turn += turn;
    camera.tilt = Math.min(Math.max(camera.tilt + tilt, 0), Math.PI / 2);
    camera.zoom = Math.min(Math.max(camera.zoom * zoom, 0.4), 8);
    draw();
  }

  const fingers = new Map();
  const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
  canvas.onpointerdown = (event) => {
    fingers.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => fingers.delete(event.pointerId);
  canvas.onpointermove = (event) => {
    const last = fingers.get(event.pointerId);
    if (!last) return;
    const other = [...fingers.values()].find((finger) => finger !== last);
    fingers.set(event.pointerId, event);
    if (other) move(0, 0, gap(event, other) / gap(last, other));
    else move((event.clientX - last.clientX) / 120, (event.clientY - last.clientY) / 160, 1);
  };
  canvas.onwheel = (event) => {
    if (document.activeElement !== canvas) return; // or the page could not be scrolled past it
    event.preventDefault();
    move(0, 0, event.deltaY < 0 ? 1.12 : 1 / 1.12);
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    move(step[0] / 8, step[1] / 8, 1);
  };
  form.closer.onclick = () => move(0, 0, 1.3);
  form.farther.onclick = () => move(0, 0, 1 / 1.3);
  form.onchange = draw;
  new ResizeObserver(draw).observe(canvas);
})();
