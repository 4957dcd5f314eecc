heddle: 1
checksum: crc32-6d64749e
name: sample
file: sample.hed
place: [2, 8, 1]
threads: [64, 1, 1]
grid: [e2, e3, e3]
sync: lockstep
assumptions:
  - {condition: e6, place: [3, 10, 1]}
body: [n0, n1, n2, n3]
parameters:
  p0: {name: n, type: i32, place: [2, 15, 1]}
  p1: {name: width, type: i32, place: [2, 23, 1]}
  p2: {name: gain, type: f32, place: [2, 35, 1]}
  p3: {name: x, type: u64, tensor: b0, place: [2, 46, 1]}
  p4: {name: y, type: u64, tensor: b1, place: [2, 75, 1]}
nodes:
  n0: {kind: declare, buffer: b2, place: [4, 10, 2]}
  n1: {kind: store, view: v0, indices: [e7], values: [e12], place: [6, 3, 4]}
  n2: {kind: load, results: [e13], view: v0, indices: [e15], place: [7, 15, 5]}
  n3: {kind: if, condition: e16, then: [n4, n5, n6], place: [8, 3, 6]}
  n4: {kind: load, results: [e17], view: v1, indices: [e10], place: [8, 25, 7]}
  n5: {kind: load, results: [e18], view: v2, indices: [e10, e3], place: [8, 14, 7]}
  n6: {kind: store, view: v2, indices: [e10, e3], values: [e22], place: [8, 14, 7]}
variables: {}
buffers:
  b0: {name: x, space: global, view: v1, alignment: 16, parameter: p3, noalias: true, place: [2, 46, 1]}
  b1: {name: y, space: global, view: v2, alignment: 4, parameter: p4, place: [2, 75, 1]}
  b2: {name: s, space: shared, view: v0, alignment: 4, place: [4, 10, 2]}
views:
  v0: {name: s, buffer: b2, element: f32, map: m0}
  v1: {name: x, buffer: b0, element: f32, map: m1}
  v2: {name: y, buffer: b1, element: f32, map: m2}
maps:
  m0: {kind: strided, from: [d0], to: [d1], strides: [e23]}
  m1: {kind: strided, from: [d2], to: [d3], strides: [e23]}
  m2: {kind: strided, from: [d4, d5], to: [d6], strides: [e24, e23]}
dimensions:
  d0: {kind: axis, size: e1}
  d1: {kind: memory}
  d2: {kind: axis, size: e0}
  d3: {kind: memory}
  d4: {kind: axis, size: e0}
  d5: {kind: axis, size: e25}
  d6: {kind: memory}
expressions:
  e0: {op: parameter, type: i32, parameter: p0}
  e1: {op: constant, type: i32, value: 64}
  e2: {op: cdiv, type: i32, operands: [e0, e1]}
  e3: {op: constant, type: i32, value: 1}
  e4: {op: constant, type: i32, value: 0}
  e5: {op: parameter, type: i32, parameter: p1}
  e6: {op: lt, type: bool, operands: [e4, e5]}
  e7: {op: thread, type: i32, axis: 0}
  e8: {op: group, type: i32, axis: 0}
  e9: {op: mul, type: i32, operands: [e8, e1]}
  e10: {op: add, type: i32, operands: [e9, e7]}
  e11: {op: div, type: i32, operands: [e10, e5]}
  e12: {op: convert, type: f32, operands: [e11]}
  e13: {op: value, type: f32}
  e14: {op: constant, type: i32, value: 63}
  e15: {op: sub, type: i32, operands: [e14, e7]}
  e16: {op: lt, type: bool, operands: [e10, e0]}
  e17: {op: value, type: f32}
  e18: {op: value, type: f32}
  e19: {op: parameter, type: f32, parameter: p2}
  e20: {op: mul, type: f32, operands: [e17, e19]}
  e21: {op: add, type: f32, operands: [e20, e13]}
  e22: {op: add, type: f32, operands: [e18, e21]}
  e23: {op: constant, type: i64, value: 1}
  e24: {op: constant, type: i64, value: 2}
  e25: {op: constant, type: i32, value: 2}
