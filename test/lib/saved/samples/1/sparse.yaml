heddle: 1
checksum: crc32-e4b33e3f
name: sparse
file: sparse.hed
place: [2, 8, 1]
threads: [64, 1, 1]
grid: [e0, e0, e0]
sync: lockstep
assumptions: []
body: [n0, n1, n2, n3, n4, n5, n6, n7, n8, n9, n10, n11, n12, n13, n14, n15, n16, n17, n18]
parameters:
  p0: {name: a, type: f32, place: [2, 15, 1]}
  p1: {name: rows, type: u64, tensor: b0, place: [2, 23, 1]}
  p2: {name: x, type: u64, tensor: b1, place: [2, 37, 1]}
  p3: {name: y, type: u64, tensor: b2, place: [2, 52, 1]}
  p4: {name: counts, type: u64, tensor: b3, place: [2, 66, 1]}
  p5: {name: z, type: u64, tensor: b4, place: [2, 83, 1]}
nodes:
  n0: {kind: declare, buffer: b5, place: [3, 11, 1]}
  n1: {kind: load_tile, result: e1, view: v0, place: [4, 12, 2]}
  n2: {kind: gather, result: e2, view: v1, axes: [0], indices: [e1], otherwise: e3, place: [5, 23, 3]}
  n3: {kind: scan, result: e4, tile: e2, axis: 1, place: [5, 14, 3]}
  n4: {kind: scatter, view: v2, axes: [0], indices: [e7], value: e11, place: [6, 3, 4]}
  n5: {kind: atomic_tile, result: e12, op: add, view: v3, axes: [0], indices: [e1], operand: e13, place: [7, 3, 5]}
  n6: {kind: fence, scope: device, sequential: false, collective: true, place: [8, 3, 6]}
  n7: {kind: take, result: e14, tile: e4, indices: [e16, e17], place: [9, 26, 7]}
  n8: {kind: wave, result: e18, does: scan, value: e14, op: max, place: [9, 12, 7]}
  n9: {kind: store, view: v4, indices: [e17], values: [e18], place: [9, 3, 7]}
  n10: {kind: load, results: [e19], view: v4, indices: [e17], place: [10, 30, 8]}
  n11: {kind: wave, result: e20, does: reduce, value: e19, place: [10, 21, 8]}
  n12: {kind: load, results: [e21], view: v4, indices: [e17], place: [10, 53, 8]}
  n13: {kind: wave, result: e22, does: size, place: [10, 61, 8]}
  n14: {kind: wave, result: e23, does: shuffle, value: e21, lane: e26, place: [10, 53, 8]}
  n15: {kind: load, results: [e27], view: v4, indices: [e17], place: [10, 101, 8]}
  n16: {kind: wave, result: e28, does: ballot, value: e29, place: [10, 89, 8]}
  n17: {kind: collect, result: e30, value: e34, place: [10, 16, 8]}
  n18: {kind: store_tile, view: v5, value: e30, place: [10, 3, 8]}
variables: {}
buffers:
  b0: {name: rows, space: global, view: v6, alignment: 4, parameter: p1, place: [2, 23, 1]}
  b1: {name: x, space: global, view: v7, alignment: 4, parameter: p2, place: [2, 37, 1]}
  b2: {name: y, space: global, view: v8, alignment: 4, parameter: p3, place: [2, 52, 1]}
  b3: {name: counts, space: global, view: v9, alignment: 4, parameter: p4, place: [2, 66, 1]}
  b4: {name: z, space: global, view: v10, alignment: 4, parameter: p5, place: [2, 83, 1]}
  b5: {name: own, space: private, view: v4, alignment: 4, place: [3, 11, 1]}
views:
  v0: {buffer: b0, element: i32, parent: v6, map: m0}
  v1: {buffer: b1, element: f32, parent: v7, map: m1}
  v2: {buffer: b2, element: f32, parent: v8, map: m2}
  v3: {buffer: b3, element: i32, parent: v9, map: m3}
  v4: {name: own, buffer: b5, element: f32, map: m4}
  v5: {buffer: b4, element: f32, parent: v10, map: m5}
  v6: {name: rows, buffer: b0, element: i32, map: m6}
  v7: {name: x, buffer: b1, element: f32, map: m7}
  v8: {name: y, buffer: b2, element: f32, map: m8}
  v9: {name: counts, buffer: b3, element: i32, map: m9}
  v10: {name: z, buffer: b4, element: f32, map: m10}
maps:
  m0: {kind: slice, from: [d0], to: [d1], starts: [e17], kept: [true]}
  m1: {kind: slice, from: [d2, d3], to: [d4, d5], starts: [e17, e17], kept: [true, true]}
  m2: {kind: slice, from: [d6, d7], to: [d8, d9], starts: [e17, e17], kept: [true, true]}
  m3: {kind: slice, from: [d10], to: [d11], starts: [e17], kept: [true]}
  m4: {kind: strided, from: [d12], to: [d13], strides: [e35]}
  m5: {kind: slice, from: [d14], to: [d15], starts: [e17], kept: [true]}
  m6: {kind: strided, from: [d1], to: [d16], strides: [e35]}
  m7: {kind: strided, from: [d4, d5], to: [d17], strides: [e36, e35]}
  m8: {kind: strided, from: [d8, d9], to: [d18], strides: [e36, e35]}
  m9: {kind: strided, from: [d11], to: [d19], strides: [e35]}
  m10: {kind: strided, from: [d15], to: [d20], strides: [e35]}
dimensions:
  d0: {kind: axis, size: e37}
  d1: {kind: axis, size: e37}
  d2: {kind: axis, size: e38}
  d3: {kind: axis, size: e37}
  d4: {kind: axis, size: e38}
  d5: {kind: axis, size: e37}
  d6: {kind: axis, size: e37}
  d7: {kind: axis, size: e37}
  d8: {kind: axis, size: e37}
  d9: {kind: axis, size: e37}
  d10: {kind: axis, size: e38}
  d11: {kind: axis, size: e38}
  d12: {kind: axis, size: e0}
  d13: {kind: memory}
  d14: {kind: axis, size: e38}
  d15: {kind: axis, size: e38}
  d16: {kind: memory}
  d17: {kind: memory}
  d18: {kind: memory}
  d19: {kind: memory}
  d20: {kind: memory}
expressions:
  e0: {op: constant, type: i32, value: 1}
  e1: {op: value, type: i32, shape: [8]}
  e2: {op: value, type: f32, shape: [8, 8]}
  e3: {op: constant, type: f32, value: 1}
  e4: {op: value, type: f32, shape: [8, 8]}
  e5: {op: constant, type: i32, value: 7}
  e6: {op: iota, type: i32, shape: [8]}
  e7: {op: sub, type: i32, shape: [8], operands: [e5, e6]}
  e8: {op: erf, type: f32, shape: [8, 8], operands: [e4]}
  e9: {op: parameter, type: f32, parameter: p0}
  e10: {op: log1p, type: f32, operands: [e9]}
  e11: {op: mul, type: f32, shape: [8, 8], operands: [e8, e10]}
  e12: {op: value, type: i32, shape: [8]}
  e13: {op: broadcast, type: i32, shape: [8], operands: [e0]}
  e14: {op: value, type: f32}
  e15: {op: thread, type: i32, axis: 0}
  e16: {op: and, type: i32, operands: [e15, e5]}
  e17: {op: constant, type: i32, value: 0}
  e18: {op: value, type: f32}
  e19: {op: value, type: f32}
  e20: {op: value, type: f32}
  e21: {op: value, type: f32}
  e22: {op: value, type: i32}
  e23: {op: value, type: f32}
  e24: {op: constant, type: i32, value: -1}
  e25: {op: add, type: i32, operands: [e22, e24]}
  e26: {op: convert, type: u32, operands: [e25]}
  e27: {op: value, type: f32}
  e28: {op: value, type: u64}
  e29: {op: lt, type: bool, operands: [e9, e27]}
  e30: {op: value, type: f32, shape: [64]}
  e31: {op: add, type: f32, operands: [e20, e23]}
  e32: {op: popcount, type: u64, operands: [e28]}
  e33: {op: convert, type: f32, operands: [e32]}
  e34: {op: add, type: f32, operands: [e31, e33]}
  e35: {op: constant, type: i64, value: 1}
  e36: {op: constant, type: i64, value: 8}
  e37: {op: constant, type: i32, value: 8}
  e38: {op: constant, type: i32, value: 64}
