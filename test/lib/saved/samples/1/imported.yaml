heddle-kernel: 1
checksum: crc32-d3cdb6a9
target: sm_90
signature:
  name: _Z4fill$1
  file: imported.ptx
  place: [6, 17, 0]
  threads: [128, 128, 64]
  grid: [none, none, none]
  foreign: {parameters: [{name: out, type: ".u64", offset: 0, bytes: 8}, {name: pair, type: ".align 4 .b8", offset: 8, bytes: 8, array: true}], directives: [".version 7.8", ".maxntid 128, 1, 1"], most_threads: 128}
  parameters:
    - {name: arg0, type: u8, tensor: true, place: [6, 39, 0]}
    - {name: arg1_0, type: i32, offset: 8, place: [6, 64, 0]}
    - {name: arg1_4, type: i32, offset: 12, place: [6, 64, 0]}
  assumptions: []
  formulas: []
arguments:
  bytes: 16
  starts: [0, 8]
  slots:
    - {name: arg0, type: u64, offset: 0, value: 0}
    - {name: arg1_0, type: i32, offset: 8, value: 1}
    - {name: arg1_4, type: i32, offset: 12, value: 2}
  formulas:
    - {op: parameter, type: u64, index: 0}
    - {op: parameter, type: i32, index: 1}
    - {op: parameter, type: i32, index: 2}
uses: [device, device, device]
remarks: []
contract:
  kernel: _Z4fill$1
  class: idempotent
  reason: {text: "it reads no global memory, but for what it has written", lines: [19]}
  ranges:
    - {text: "writes arg0: 4*threads.x bytes at arg0", lines: [19]}
  parameters:
    - {name: arg0, type: u64, tensor: true}
    - {name: arg1_0, type: i32, offset: 8}
    - {name: arg1_4, type: i32, offset: 12}
  argument_bytes: 16
  traces_writes: true
  precise:
    loads:
      - {kind: parameter, index: 0, type: i64}
      - {kind: threads, index: 0, type: i64, low: 1, high: 128}
    steps:
      - {op: linear, a: 2, b: 1, j: 4}
      - {op: linear, a: 2, j: 4}
    bound_steps: 1
    conditions: []
    reads: []
    writes:
      - {alive: {}, low: 1, end: 3, sure: true, filled: {}, runs: {origin: 1, width: 4}, gapped_runs: {origin: 1, width: 4}}
  coarse:
    loads:
      - {kind: allocation_begin, index: 0, type: i64}
      - {kind: allocation_end, index: 0, type: i64}
    steps:
      - {op: linear, a: 1, b: 2, j: -1}
    bound_steps: 0
    conditions: []
    reads: []
    writes:
      - {alive: {}, low: 1, end: 2, sure: false, filled: {}, runs: {origin: 1, width: 3}, gapped_runs: {origin: 1, width: 3}}
code:
  entry: _Z4fill$1
  resources: {vector_registers: 5, scalar_registers: 0, spilled_bytes: 0, shared_bytes: 0}
  imported: true
  source_file: imported.ptx
  origins: [[14, 19, 2, 9]]
  bytes: "2e76657273696f6e20372e380a2e74617267657420736d5f39300a2e616464726573735f73697a652036340a0a2e76697369626c65202e656e747279205f5a3466696c6c2431280a092e706172616d202e753634206f75742c0a092e706172616d202e616c69676e2034202e623820706169725b385d0a290a2e6d61786e746964203132382c20312c20310a7b0a092e726567202e6233322025723c353e3b0a092e726567202e623634202572643c333e3b0a0a096c642e706172616d2e733332202572302c205b706169722b345d3b0a096d6f762e753332202572312c20257469642e783b0a096d756c2e6c6f2e733332202572322c202572302c202572313b0a096c642e706172616d2e733332202572332c205b706169725d3b0a096164642e733332202572342c202572322c202572333b0a096d756c2e776964652e73333220257264302c202572312c20343b0a096c642e706172616d2e75363420257264312c205b6f75745d3b0a096164642e75363420257264322c20257264312c20257264303b0a0973742e676c6f62616c2e733332205b257264325d2c202572343b0a097265743b0a7d0a"
