#!/usr/bin/env node
// A testee (an implementation under test) that shares no code with tilewire. For two of Foundry's
// kinds of block, gdnc and matmul, it says whether a block is valid and computes a few addresses.
// It declines every other request. docs/reference/testee-protocol.md describes the requests.
//
//     tilewire vectors run --testee 'node examples/testee.js'
"use strict";

const bits = (word, shift, width) => (word >>> shift) & (2 ** width - 1);
// The device adds and multiplies in 32 bits, and a conforming host wraps just as it does.
const add = (a, b) => (a + b) >>> 0;
const times = (a, b) => Math.imul(a, b) >>> 0;

function gdnc(w) {
  const delta = bits(w[0], 0, 8) === 2;
  const whole = delta ? bits(w[1], 0, 16) : w[1]; // value heads, or tile columns
  const count = bits(w[2], 16, 16);
  return {
    delta, whole, conv: bits(w[0], 0, 8) === 1,
    rows: bits(w[0], 8, 8), taps: bits(w[0], 16, 8), width: bits(w[0], 24, 8),
    keyHeads: bits(w[1], 16, 16), tileCount: w[12], firstRow: w[14],
    first: count ? bits(w[2], 0, 16) : 0, // a count of 0 means everything
    owned: count || whole,
  };
}

const outTiles = (b) => times(b.owned, b.delta ? b.width * (b.width + 1) : 2);
const within = (value, low, high) => low <= value && value <= high;

const verdicts = {
  gdnc(words) {
    const b = gdnc(words);
    const common = within(b.rows, 1, 32) && b.tileCount === outTiles(b) &&
      b.owned > 0 && add(b.first, b.owned) <= b.whole;
    const conv = b.conv && b.firstRow === 0 && within(b.taps, 2, 8) && b.rows + 1 >= b.taps;
    const delta = b.delta && within(b.width, 1, 8) && b.keyHeads > 0 &&
      b.whole % b.keyHeads === 0 && b.firstRow % 16 === 0 && add(b.firstRow, b.rows) <= 32;
    return common && (conv || delta);
  },
  matmul(words, request) {
    const tiles = (bits(words[15], 16, 8) || 1) * (bits(words[15], 0, 16) || 1);
    return tiles <= Math.min(8, Number(request["build.dst_tiles"] ?? 8));
  },
};

const formulas = {
  "gdnc out_tiles": (w) => outTiles(gdnc(w)),
  "gdnc key_head": (w, head) => head % gdnc(w).keyHeads,
  "gdnc plane_tile": (w, plane, column) => add(times(plane, w[1]), column),
  "matmul a_tile": (w, row, inner) => add(times(row, w[1]), inner),
  "matmul b_tile": (w, inner, column) =>
    w[13] & 1 ? add(times(column, w[1]), inner) : add(times(inner, w[2]), column),
};

function answer(kind, family, request) {
  const numbers = (key) => (request[key] ? request[key].split(",").map(Number) : []);
  const formula = formulas[`${family} ${request.name}`];
  if (kind === "hello") return "ok version=1";
  if (kind === "verdict" && Object.hasOwn(verdicts, family)) {
    return `ok accepted=${Number(verdicts[family](numbers("words"), request))}`;
  }
  if (kind === "formula" && formula) {
    return `ok value=${formula(numbers("words"), ...numbers("arguments"))}`;
  }
  return "decline not in this example";
}

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [id, kind, family, ...pairs] = line.split(" ");
  const request = Object.fromEntries(pairs.map((pair) => pair.split("=")));
  console.log(`${id} ${answer(kind, family, request)}`);
});
