heddle-contract: 1
checksum: crc32-d67b7a24
kernel: sample
class: non-idempotent
reason: {text: it updates y in place, lines: [8]}
ranges:
  - {text: "reads x: 4*n bytes at x, if n >= 1", lines: [8]}
  - {text: "reads y: 4 bytes at y + 4, n times, 8 apart, if n >= 1", lines: [8]}
  - {text: "writes y: 4 bytes at y + 4, n times, 8 apart, if n >= 1", lines: [8]}
parameters:
  - {name: n, type: i32}
  - {name: width, type: i32}
  - {name: gain, type: f32}
  - {name: x, type: u64, tensor: true}
  - {name: y, type: u64, tensor: true}
traces_writes: true
precise:
  loads:
    - {kind: parameter, index: 0, type: i32}
    - {kind: parameter, index: 3, type: i64}
    - {kind: parameter, index: 4, type: i64}
  steps:
    - {op: linear, a: 1, b: 2, j: 4}
    - {op: linear, b: 3, k: 4}
    - {op: linear, a: 1, b: 3, j: 8}
    - {op: linear, a: 1, j: 4}
    - {op: linear, k: 4}
    - {op: linear, k: 8}
  bound_steps: 3
  conditions: []
  reads:
    - {alive: {value: 1, least: 1}, low: 2, end: 4, sure: true, filled: {}, runs: {origin: 2, width: 7}, gapped_runs: {origin: 2, width: 7}}
    - {alive: {value: 1, least: 1}, low: 5, end: 6, sure: true, filled: {}, runs: {origin: 5, width: 8, rank: 1, pitch0: 9, count0: 1}, gapped_runs: {origin: 5, width: 8, rank: 1, pitch0: 9, count0: 1}}
  writes:
    - {alive: {value: 1, least: 1}, low: 5, end: 6, sure: true, filled: {}, runs: {origin: 5, width: 8, rank: 1, pitch0: 9, count0: 1}, gapped_runs: {origin: 5, width: 8, rank: 1, pitch0: 9, count0: 1}}
coarse:
  loads:
    - {kind: parameter, index: 0, type: i32}
    - {kind: parameter, index: 3, type: i64}
    - {kind: parameter, index: 4, type: i64}
  steps:
    - {op: linear, a: 1, b: 2, j: 4}
    - {op: linear, a: 1, b: 3, j: 8}
    - {op: linear, a: 1, j: 4}
    - {op: linear, a: 1, j: 8}
  bound_steps: 2
  conditions: []
  reads:
    - {alive: {value: 1, least: 1}, low: 2, end: 4, sure: false, filled: {}, runs: {origin: 2, width: 6}, gapped_runs: {origin: 2, width: 6}}
    - {alive: {value: 1, least: 1}, low: 3, end: 5, sure: false, filled: {}, runs: {origin: 3, width: 7}, gapped_runs: {origin: 3, width: 7}}
  writes:
    - {alive: {value: 1, least: 1}, low: 3, end: 5, sure: false, filled: {}, runs: {origin: 3, width: 7}, gapped_runs: {origin: 3, width: 7}}
