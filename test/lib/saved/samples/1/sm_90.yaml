heddle-kernel: 1
checksum: crc32-7b77be49
target: sm_90
signature:
  name: sample
  file: sample.hed
  place: [2, 8, 1]
  threads: [64, 1, 1]
  grid: [8, 9, 9]
  parameters:
    - {name: n, type: i32, place: [2, 15, 1]}
    - {name: width, type: i32, place: [2, 23, 1]}
    - {name: gain, type: f32, place: [2, 35, 1]}
    - {name: x, type: f32, tensor: true, extents: [0], strides: [1], alignment: 16, noalias: true, place: [2, 46, 1]}
    - {name: y, type: f32, tensor: true, extents: [0, 2], strides: [3, 1], alignment: 4, place: [2, 75, 1]}
  assumptions:
    - {holds: 6, place: [3, 10, 1]}
  formulas:
    - {op: parameter, type: i32, index: 0}
    - {op: constant, type: i64, bits: 1}
    - {op: constant, type: i32, bits: 2}
    - {op: constant, type: i64, bits: 2}
    - {op: constant, type: i32, bits: 0}
    - {op: parameter, type: i32, index: 1}
    - {op: lt, type: bool, a: 4, b: 5}
    - {op: constant, type: i32, bits: 64}
    - {op: cdiv, type: i32, a: 0, b: 7}
    - {op: constant, type: i32, bits: 1}
arguments:
  bytes: 40
  starts: [0, 4, 8, 16, 24, 32, 36]
  slots:
    - {name: n, type: i32, offset: 0, value: 0}
    - {name: width, type: i32, offset: 4, value: 1}
    - {name: gain, type: f32, offset: 8, value: 2}
    - {name: x, type: u64, offset: 16, value: 3}
    - {name: y, type: u64, offset: 24, value: 4}
    - {name: derived0, type: u32, offset: 32, value: 7}
    - {name: derived1, type: u32, offset: 36, value: 12}
  formulas:
    - {op: parameter, type: i32, index: 0}
    - {op: parameter, type: i32, index: 1}
    - {op: parameter, type: f32, index: 2}
    - {op: parameter, type: u64, index: 3}
    - {op: parameter, type: u64, index: 4}
    - {op: abs, type: i32, a: 1}
    - {op: convert, type: u32, a: 5}
    - {op: magic, type: u32, a: 6}
    - {op: constant, type: u32, bits: 32}
    - {op: constant, type: u32, bits: 4294967295}
    - {op: add, type: u32, a: 6, b: 9}
    - {op: clz, type: u32, a: 10}
    - {op: sub, type: u32, a: 8, b: 11}
uses: [device, device, device, device, device]
remarks:
  - {transform: place_shared, text: "'s' takes 256 bytes at offset 0", place: [4, 10, 2]}
  - {transform: insert_sync, text: "workgroup barrier: read after write on 's' (line 7 after line 6); threads 31 and 32 can collide", place: [7, 15, 5]}
  - {transform: derive_arguments, text: derived0 is worked out at launch, place: [2, 8, 1]}
  - {transform: derive_arguments, text: derived1 is worked out at launch, place: [2, 8, 1]}
contract:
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
code:
  entry: sample
  resources: {vector_registers: 7, scalar_registers: 0, spilled_bytes: 0, shared_bytes: 256}
  source_file: sample.hed
  origins: [[22, 6, 3, 4], [41, 7, 15, 5], [46, 8, 3, 6], [49, 8, 25, 7], [52, 8, 14, 7], [59, 8, 3, 6]]
  bytes: "2e76657273696f6e20372e380a2e74617267657420736d5f39300a2e616464726573735f73697a652036340a0a2e76697369626c65202e656e7472792073616d706c65280a092e706172616d202e7333322073616d706c655f706172616d5f302c20202f2f206e0a092e706172616d202e7333322073616d706c655f706172616d5f312c20202f2f2077696474680a092e706172616d202e6633322073616d706c655f706172616d5f322c20202f2f206761696e0a092e706172616d202e753634202e707472202e676c6f62616c202e616c69676e20312073616d706c655f706172616d5f332c20202f2f20780a092e706172616d202e753634202e707472202e676c6f62616c202e616c69676e20312073616d706c655f706172616d5f342c20202f2f20790a092e706172616d202e7533322073616d706c655f706172616d5f352c20202f2f2064657269766564300a092e706172616d202e7533322073616d706c655f706172616d5f3620202f2f2064657269766564310a290a2e7265716e7469642036342c20312c20310a7b0a092e736861726564202e616c69676e203136202e62382073616d706c655f7368617265645b3235365d3b0a092e726567202e707265642025703c313e3b0a092e726567202e6233322025723c32393e3b0a092e726567202e623634202572643c343e3b0a0a096d6f762e753332202572302c2073616d706c655f7368617265643b0a096d6f762e753332202572332c202563746169642e783b0a096d6f762e753332202572342c20257469642e783b0a096d61642e6c6f2e733332202572352c202572332c2036342c202572343b0a096162732e733332202572362c202572353b0a096c642e706172616d2e753332202572372c205b73616d706c655f706172616d5f355d3b0a096d756c2e68692e753332202572382c202572362c202572373b0a096164642e753332202572392c202572382c202572363b0a096c642e706172616d2e75333220257231302c205b73616d706c655f706172616d5f365d3b0a09616e642e62333220257231312c20257231302c2033313b0a097368722e75333220257231322c202572392c20257231313b0a096c642e706172616d2e73333220257231332c205b73616d706c655f706172616d5f315d3b0a09786f722e62333220257231342c202572352c20257231333b0a097368722e73333220257231352c20257231342c2033313b0a09786f722e62333220257231362c20257231322c20257231353b0a097375622e73333220257231372c20257231362c20257231353b0a096376742e726e2e6633322e73333220257231382c20257231373b0a096d756c2e6c6f2e73333220257231392c202572342c20343b0a096164642e753332202572312c20257231392c202572303b0a0973742e7368617265642e663332205b2572315d2c20257231383b0a096261722e73796e6320303b0a097375622e73333220257232302c2036332c202572343b0a096d756c2e6c6f2e73333220257232312c20257232302c20343b0a096164642e753332202572322c20257232312c202572303b0a096c642e7368617265642e66333220257232322c205b2572325d3b0a096c642e706172616d2e73333220257232332c205b73616d706c655f706172616d5f305d3b0a09736574702e6c742e733332202570302c202572352c20257232333b0a0940212570302062726120244c303b0a096c642e706172616d2e75363420257264302c205b73616d706c655f706172616d5f335d3b0a096d61642e776964652e73333220257264312c202572352c20342c20257264303b0a096c642e676c6f62616c2e66333220257232342c205b257264315d3b0a096c642e706172616d2e75363420257264322c205b73616d706c655f706172616d5f345d3b0a096d61642e776964652e73333220257264332c202572352c20382c20257264323b0a096c642e676c6f62616c2e66333220257232352c205b257264332b345d3b0a096c642e706172616d2e66333220257232362c205b73616d706c655f706172616d5f325d3b0a09666d612e726e2e66333220257232372c20257232342c20257232362c20257232323b0a096164642e726e2e66333220257232382c20257232352c20257232373b0a0973742e676c6f62616c2e663332205b257264332b345d2c20257232383b0a244c303a0a097265743b0a7d0a"
