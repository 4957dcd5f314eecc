// The heddle program, from outside.
#include <fmt/format.h>

#include <filesystem>

#include "lib/cli/desk.hpp"

namespace heddle::test {
namespace {

using namespace std::string_literals;

std::vector<float> twice_x_plus_y() { return {12, 24, 36, 48}; }

}  // namespace

TEST_CASE_METHOD(Desk, "run takes files, implies scalars, and writes every tensor") {
  const std::string where = GENERATE("", "--on reference", "--target sm_90 --verify",
                                     "--on sim --specialize values --shuffle always");
  CHECK(saxpy_result("saxpy.hed x=x.npy " + where + " a=2 y=y.npy") == twice_x_plus_y());
  CHECK(get("result/x.npy") == get("x.npy"));
}

TEST_CASE_METHOD(Desk, "run's JSON names the kernel on every engine") {
  const std::string engine = GENERATE("reference", "sim");
  CHECK_THAT(succeeds("run saxpy.hed n=9 a=2 --json --on " + engine),
             HEDDLE_CONTAINS(R"("kernel": "saxpy")"));
}

TEST_CASE_METHOD(Desk, "a tensor may lie over another, which alone is written out") {
  succeeds("run saxpy.hed n=2 a=2 x=x.npy y=@x+8 --verify --out result");
  CHECK(floats("result/x.npy") == std::vector<float>{1, 2, 5, 8});
  CHECK(!has("result/y.npy"));
}

TEST_CASE_METHOD(Desk, "timed launches leave the result alone") {
  CHECK(saxpy_result("saxpy.hed a=2 x=x.npy y=y.npy --time 3") == twice_x_plus_y());
}

TEST_CASE_METHOD(Desk, "targets lists each target, what it has, and whether it has run on hardware") {
  const std::string text = succeeds("targets"), json = succeeds("targets --json");
  for (const Target& target : Target::all()) {
    CHECK_THAT(text, HEDDLE_CONTAINS(fmt::format("{}: {}\n", target.name, target.cards)));
    CHECK_THAT(json, HEDDLE_CONTAINS(fmt::format(R"("name": "{}")", target.name)));
  }
  const std::string gfx950 = text.substr(text.find("gfx950"), text.find("gfx1100") - text.find("gfx950"));
  CHECK_THAT(gfx950,
             HEDDLE_CONTAINS("160 KiB") && HEDDLE_CONTAINS("f4e2m1") && HEDDLE_CONTAINS("scaled products"));
  CHECK_THAT(json, HEDDLE_CONTAINS(R"("has_run_on_hardware": false)"));
}

TEST_CASE_METHOD(Desk, "run refuses an unknown card, unless it is told what to simulate") {
  const std::string gpu = fmt::format("STAND_IN_CHIP=gfx1036 HEDDLE_HIP_LIBRARY='{}'", HEDDLE_STAND_IN_HIP);
  const Reply reply = heddle("run saxpy.hed n=9 a=2", gpu);
  CHECK(reply.status == 1);
  CHECK_THAT(reply.err,
             HEDDLE_CONTAINS("gfx1036, for which Heddle has no target") && HEDDLE_CONTAINS("--on sim"));
  CHECK_THAT(succeeds("run saxpy.hed n=9 a=2 --target gfx1100", gpu), HEDDLE_CONTAINS("gfx1100 simulator"));
}

TEST_CASE_METHOD(Desk, "run takes a GPU of the target's family, and else the simulator") {
  const std::string gpu = fmt::format("HEDDLE_HIP_LIBRARY='{}'", HEDDLE_STAND_IN_HIP);
  CHECK_THAT(succeeds("run saxpy.hed n=9 a=2 --verify", gpu), HEDDLE_CONTAINS("ran on Stand-in (gfx942)"));
  CHECK_THAT(succeeds("run saxpy.hed n=9 a=2 --target sm_90", gpu),
             HEDDLE_CONTAINS("ran on the sm_90 simulator"));
  CHECK_THAT(heddle("run saxpy.hed n=9 a=2 --target sm_90 --on gpu", gpu).err,
             HEDDLE_CONTAINS("cannot run code for sm_90"));
  fails(1, "run saxpy.hed n=9 a=2 --on gpu", "there is no GPU");
}

TEST_CASE_METHOD(Desk, "the default target has the kernel's wave size") {
  for (const auto& [lanes, target] : {std::pair{32, "gfx1100"}, {64, "gfx942"}}) {
    put("k.hed", fmt::format("kernel k(y: f32[1]) grid(1) threads(64) wave({}) {{ y[0] = 1 }}", lanes));
    CHECK_THAT(succeeds("run k.hed --verify"), HEDDLE_CONTAINS(target));
    CHECK_THAT(succeeds("tune k.hed"), HEDDLE_CONTAINS(target));
    CHECK_THAT(succeeds("opt k.hed"), HEDDLE_CONTAINS(fmt::format("wave({})", lanes)));
  }
  fails(1, "run k.hed --target sm_90", "64");
}

TEST_CASE_METHOD(Desk, "what compile and opt write can be run") {
  const std::string command =
      GENERATE("compile --target gfx942 --emit text", "compile --target gfx942 --emit yaml", "opt",
               "opt --emit yaml", "opt --pass simplify,derive_arguments");
  INFO(command);
  succeeds(command + " saxpy.hed -o kernel");
  CHECK(saxpy_result("kernel a=2 x=x.npy y=y.npy") == twice_x_plus_y());
}

TEST_CASE_METHOD(Desk, "compiled code runs as another compiler's would") {
  const std::string target = GENERATE("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_90");
  succeeds("compile saxpy.hed -o code --repeat 3 --target " + target);
  const std::string run = "run code --grid 1 --threads 256,1,1 ";
  CHECK_THAT(succeeds(run + "arg0=i32:4 arg1=f32:2 arg2=x.npy arg3=y.npy --out result"),
             HEDDLE_CONTAINS(target));
  CHECK(floats("result/arg3.npy") == twice_x_plus_y());

  fails(1, run + "arg0=i32:5 arg1=f32:2 arg2=x.npy arg3=y.npy --out out", "arg");
  fails(1, run + "arg0=i32:4 arg1=f32:2 arg2=x.npy", "arg3 is missing");
  fails(1, run + "arg0=i32:4 arg1=f32:2 arg2=x.npy arg3=y.npy arg4=i32:1", "no arg4");
  fails(1, run + "arg0=i64:4 arg1=f32:2 arg2=x.npy arg3=y.npy", "takes 4 bytes");
  fails(1, run + "arg0=4 arg1=f32:2 arg2=x.npy arg3=y.npy", "needs its type");
  fails(1, run + "--kernel daxpy", "pick one of saxpy");
  fails(1, "run code --grid 1 --threads 4096", "1024");
  fails(2, "run code --grid 1,1,1,1 --threads 1", "--grid");
  fails(2, "run code", "--grid and --threads");
  if (get("code").starts_with("\177ELF")) {
    fails(2, run + "--verify", "the reference runs graphs");
    fails(1, "compile code --target sm_90 -o out", "`heddle run`");
  }
  put("cut", get("code").substr(0, get("code").size() / 2));
  fails(1, "run cut --grid 1 --threads 256 arg0=i32:4 arg1=f32:2 arg2=x.npy arg3=y.npy", "cut:");
}

TEST_CASE_METHOD(Desk, "every command takes PTX") {
  put("m.ptx", R"(.version 8.0
.target sm_80
.address_size 64
.entry _Z4copy4Pairi(.param .align 8 .b8 pair[24], .param .u32 idle) {
  .reg .b64 %from, %to, %at;  .reg .b32 %t;  .reg .f32 %x, %scale;
  ld.param.u64 %from, [pair];  ld.param.u64 %to, [pair+8];  ld.param.f32 %scale, [pair+20];
  mov.u32 %t, %tid.x;  mul.wide.u32 %at, %t, 4;  add.s64 %from, %from, %at;  add.s64 %to, %to, %at;
  .loc 1 12 3
  ld.global.f32 %x, [%from];  mul.f32 %x, %x, %scale;  st.global.f32 [%to], %x;
}
.entry odd() {
  .reg .b32 %r;
  .loc 1 30 1
  novel %r;
}
.file 1 "m.cu")");
  const Reply whole = heddle("compile m.ptx --target sm_80 -o new.ptx --json");
  CHECK(whole.status == 0);
  CHECK_THAT(whole.err,
             HEDDLE_CONTAINS("m.ptx:14:3: odd passes through unchanged") && HEDDLE_CONTAINS("m.cu:30:1"));
  CHECK_THAT(whole.out, HEDDLE_CONTAINS(R"("never_referenced": ["arg0[16:20]", "arg1"])") &&
                            HEDDLE_CONTAINS(R"("unchanged": [{"kernel": "odd")"));
  CHECK_THAT(get("new.ptx"), HEDDLE_CONTAINS("  novel %r;\n}"));

  const std::string launch = " --kernel copy --grid 1 --threads 4 arg0_0=x.npy arg0_8=y.npy arg1=i32:0 ";
  for (const std::string how :
       {"m.ptx", "new.ptx", "m.ptx --on reference", "m.ptx --target sm_90 --verify"}) {
    succeeds(fmt::format("run {} {} arg0_20=f32:3 --out result", how, launch));
    CHECK(floats("result/arg0_8.npy") == std::vector<float>{3, 6, 9, 12});
  }
  fails(1, "run m.ptx" + launch + "arg0_12=f32:3", "arg0_12 overlaps arg0_8");
  fails(1, "run m.ptx" + launch + "arg0_22=f32:3", "takes 24 bytes");
  fails(1, "run m.ptx --target sm_80 --kernel copy --grid 1 --threads 4 arg1=i32:0", "m.cu:12:3");

  CHECK_THAT(succeeds("explain m.ptx --kernel copy --target sm_90"),
             HEDDLE_CONTAINS("line 9 (m.cu:12:3): reads"));
  CHECK_THAT(succeeds("opt m.ptx --kernel copy --threads 64"), HEDDLE_CONTAINS("threads(64"));
  CHECK_THAT(succeeds("lint m.ptx --json"), HEDDLE_CONTAINS(R"("kernel": "odd", "not_checked")"));
  fails(1, "opt m.ptx --kernel odd", "not known which registers");
  fails(1, "compile m.ptx --target gfx942 -o out", "several kernels");
  fails(2, "lint m.ptx --fix", "cannot edit PTX");
  fails(2, "compile m.ptx --target sm_90 -o out --specialize alignment", "every launch");
  fails(2, "compile saxpy.hed --target sm_90 -o out --threads 32", "states its own");
}

TEST_CASE_METHOD(Desk, "--json prints one object and nothing else") {
  add_example("unflatten");
  const std::string compiled = succeeds("compile unflatten.hed --target gfx942 -o code --json --time-passes");
  CHECK_THAT(compiled, HEDDLE_CONTAINS(R"("never_referenced": ["level", "spare"])"));
  const std::string ran = succeeds("run saxpy.hed n=1000 a=2 --json");
  CHECK_THAT(ran, HEDDLE_CONTAINS(R"("counters": {"workgroups": 4, "barriers": 0)"));
  const Reply failed = heddle("run \"$(printf 'a\"\\t\\377\\303\\251')\" --json");
  CHECK_THAT(failed.out, HEDDLE_CONTAINS("\"file\": \"a\\\"\\u0009\\ufffd\xC3\xA9\""));
  for (const std::string& text : {compiled, ran, failed.out, succeeds("opt saxpy.hed --json"),
                                  succeeds("explain saxpy.hed --target sm_90 --json")}) {
    CHECK(text.starts_with('{'));
    CHECK(text.find("}\n") == text.size() - 2);
  }
}

TEST_CASE_METHOD(Desk, "a kernel can be printed after any step, and the steps timed") {
  add_example("transpose");
  for (const std::string command : {"compile transpose.hed --target sm_90 -o code --repeat 3",
                                    "opt transpose.hed", "run transpose.hed m=8 n=8"}) {
    INFO(command);
    const Reply reply = heddle(command + " --print-after insert_sync");
    CHECK(reply.status == 0);
    CHECK(reply.err.rfind("# after insert_sync\n") == 0);
    CHECK_THAT(reply.err, HEDDLE_CONTAINS("barrier"));
    put("printed.hed", reply.err);
    succeeds("run printed.hed m=8 n=8 --on reference");
  }
  CHECK_THAT(heddle("opt saxpy.hed --dot-after parse,carry_over --time-passes").err,
             HEDDLE_CONTAINS("// after parse\ndigraph") && HEDDLE_CONTAINS("// carry_over did not run") &&
                 HEDDLE_CONTAINS("ms  expand_math"));
  put("large.hed",
      "kernel k(n: i32, x: f32[1]) grid(1) threads(1) { shared s: f32[30000]; s[n] = 1; x[0] = s[0] }");
  fails(1, "compile large.hed --target gfx942 -o out --print-after all", "# after simplify");
  fails(2, "opt saxpy.hed --print-after fold", "insert_sync");
}

TEST_CASE_METHOD(Desk, "explain tells of arguments, ranges, barriers and occupancy") {
  add_example("transpose");
  add_example("unflatten");
  CHECK_THAT(succeeds("explain transpose.hed --target gfx942"),
             HEDDLE_CONTAINS("insert_sync") && HEDDLE_CONTAINS("occupancy: 8 workgroups") &&
                 HEDDLE_CONTAINS("writes y"));
  CHECK_THAT(succeeds("explain unflatten.hed --target sm_90"),
             HEDDLE_CONTAINS("derived from width") && HEDDLE_CONTAINS("never referenced"));
  put("gather.hed",
      "kernel k(i: i32[8], x: f32[99], y: f32[8]) grid(1) threads(8) {\n let at = i[0 +: 8]\n y[0 +: 8] = "
      "x[at] }");
  CHECK_THAT(succeeds("explain gather.hed --target sm_90"),
             HEDDLE_CONTAINS("depends on the load_tile on line 2"));
}

TEST_CASE_METHOD(Desk, "specialising takes files, addresses and numbers") {
  const auto code_for = [&](const std::string& words) {
    return succeeds("opt saxpy.hed --pass specialize " + words);
  };
  CHECK(code_for("n=32 x=x.npy") == code_for(""));
  CHECK(code_for("--specialize alignment n=32 x=x.npy") != code_for(""));
  CHECK(code_for("--specialize alignment n=32 x=x.npy") ==
        code_for("--specialize alignment n=64 x=0x1000 y=4100"));
  CHECK(code_for("--specialize values n=32") != code_for("--specialize values n=64"));
}

TEST_CASE_METHOD(Desk, "a mistake is shown in its line, however the file was saved") {
  put("k.hed", "\xEF\xBB\xBFkernel k(x: f32[4]) grid(1) threads(4) {\r\n\tx[thread.x] = velocity\r\n}\r\n");
  const Reply reply = heddle("compile k.hed --target gfx942 -o out");
  CHECK(reply.status == 1);
  CHECK(reply.err.starts_with("k.hed:2:16: "));
  CHECK_THAT(reply.err, HEDDLE_CONTAINS("\n  \tx[thread.x] = velocity\n  \t              ^\n"));

  put("k.hed", "kernel k(x: f32[4]) grid(1) threads(4) { x[0] = " + std::string(100'000, '('));
  CHECK(heddle("compile k.hed --target gfx942 -o out").err.size() < 1000);
}

TEST_CASE_METHOD(Desk, "bad input has status 1, a cause, and no output") {
  put("empty.hed", "");
  put("noise.hed", "\0\xFF\x01"s);
  put("bad.yaml", "kernel: [");
  put("bad.ptx", ".version 8.0\n.target sm_90\nnonsense");
  put("bad.hsaco", "\177ELF");
  put("ints.npy", to_npy(Array::of<int>({1, 2, 3, 4})));
  put("cut.npy", get("x.npy").substr(0, 130));
  for (const std::string file : {"none.hed", "empty.hed", "noise.hed", "bad.yaml", "."}) {
    fails(1, "compile --target gfx942 -o out " + file, file + ":");
  }
  fails(1, "compile --target gfx942 -o out /dev/zero", "larger than the limit");
  fails(1, "run bad.ptx --grid 1 --threads 1", "bad.ptx:3:");
  fails(1, "run bad.hsaco --grid 1 --threads 1", "bad.hsaco: ");
  fails(1, "compile saxpy.hed --target gfx942 -o out --kernel daxpy", "daxpy");
  fails(1, "compile saxpy.hed --target gfx942 -o out -D M=1", "M");
  fails(1, "compile saxpy.hed --target gfx942 -o out/code", "out/code: cannot write");
  fails(1, "compile saxpy.hed --target gfx942 -o /dev/full", "No space left");
  fails(1, "opt saxpy.hed >/dev/full", "No space left");
  fails(1, "run saxpy.hed n=4 a=2 --out x.npy", "cannot make this folder");

  const std::vector<std::pair<std::string, std::string>> launches{
      {"n=4", "add a=VALUE"},
      {"n=4 a=2 b=3", "no parameter 'b'"},
      {"n=4 a=2 n=4", "given twice"},
      {"n=4.5 a=2", "for n, '4.5' is not a value of i32"},
      {"n=5 a=2 x=x.npy", "x[5] needs 20 bytes"},
      {"a=2 x=ints.npy", "its array holds i32"},
      {"a=2 x=cut.npy", "cut.npy: "},
      {"a=2 x=none.npy", "none.npy: cannot read"},
      {"n=1 a=2 y=@x+2 x=x.npy", "aligned to 4"},
      {"n=1 a=2 y=@x+400", "400 bytes into x"},
      {"n=1 a=2 y=@x+", "@NAME+BYTES"},
      {"n=1 a=2 y=@n", "a scalar"},
      {"n=1 a=2 y=@x x=@y", "circle"},
  };
  for (const auto& [words, cause] : launches) fails(1, "run saxpy.hed --out out " + words, cause);
  add_example("transpose");
  fails(1, "run transpose.hed m=2000000 n=2000000", "memory");
}

TEST_CASE_METHOD(Desk, "a write that fails leaves the old file") {
  put("code", "old");
  const Reply reply = heddle("compile saxpy.hed --target gfx942 -o code", "trap '' XFSZ && ulimit -f 1 &&");
  CHECK(reply.status == 1);
  CHECK(get("code") == "old");
  CHECK_THAT(succeeds("--version", "ls -A &&"), !HEDDLE_CONTAINS(".heddle"));
}

TEST_CASE_METHOD(Desk, "a kernel's faults have status 1 and their line") {
  const std::string where = GENERATE("--on reference", "--target gfx942", "--target sm_90");
  put("past.hed", "kernel k(x: f32[4]) grid(1) threads(5) {\n  x[thread.x] = 1.0\n}\n");
  fails(1, "run past.hed --out out " + where, "past.hed:2:");
  put("spin.hed",
      "kernel k(n: i32, x: i32[1]) grid(1) threads(1) {\n  for i in 0..n { x[0] = x[0] * 3 + i }\n}\n");
  fails(1, "run spin.hed n=1000 --step-limit 500 --out out " + where, "limit");
  succeeds("run spin.hed n=1000 --step-limit 500000 " + where);
}

TEST_CASE_METHOD(Desk, "--verify reports a result that is not the reference's") {
  add_example("softmax");
  succeeds("run softmax.hed m=2 n=1000 --verify");
  fails(1, "run softmax.hed m=2 n=1000 --verify --tolerance 0 --out out", "not the reference's: y[");
}

TEST_CASE_METHOD(Desk, "wrong usage has status 2") {
  fails(2, "", "compile, run, tune, check, explain, opt, lint, fuzz, reduce, targets, ptxas or wrap");
  fails(2, "weave saxpy.hed",
        "compile, run, tune, check, explain, opt, lint, fuzz, reduce, targets, ptxas or wrap");
  fails(2, "compile saxpy.hed -o out", "--target");
  fails(2, "compile saxpy.hed --target gfx1 -o out", "gfx942");
  fails(2, "compile saxpy.hed --target sm_86 -o out", "sm_80 for every other GPU");
  fails(2, "compile saxpy.hed --target gfx942 -o out --repeat -1", "--repeat");
  fails(2, "compile saxpy.hed --target gfx942 -o out -D M=x", "-D");
  fails(2, "opt saxpy.hed --pass simplify,fold", "insert_sync");
  fails(2, "run saxpy.hed 1000", "NAME=VALUE");
  fails(2, "compile saxpy.hed --target gfx942 -o ./saxpy.hed", "own file");
  fails(2, "run saxpy.hed n=1 a=1 --verify --tolerance nan", "--tolerance");
  fails(2, "run saxpy.hed --fast", "--fast");
  fails(2, "run saxpy.hed n=1 a=1 --grid 1", "states its own");
  CHECK_THAT(succeeds("run --help"), HEDDLE_CONTAINS("--step-limit"));
}

TEST_CASE("fuzz resumes from its log, and skips what is excluded") {
  const Desk desk;
  CHECK_THAT(desk.succeeds("fuzz --generate 4 --log log --json"),
             HEDDLE_CONTAINS(R"("kernels": 4, "interesting": 0)"));
  desk.put("log", desk.get("log") + "0-4\tpas");
  desk.put("skip", "0-5\r\n");
  CHECK_THAT(desk.succeeds("fuzz --generate 7 --log log --exclude-file skip --json"),
             HEDDLE_CONTAINS(R"("kernels": 6, "interesting": 0, "resumed": 4)"));
  CHECK(!desk.has("findings"));
  desk.fails(1, "fuzz --generate 7 --seed 1 --log log", "another campaign");
  desk.fails(1, "fuzz --generate 7 --log saxpy.hed", "not a log");
  desk.fails(2, "fuzz", "one of --generate");
  desk.fails(2, "fuzz --generate 1 --test miscompile", "miscompiled");
  desk.fails(1, "fuzz --generate 1 --on gpu", "GPU");
}

TEST_CASE("fuzz keeps and shrinks the kernels that a command accepts") {
  const Desk desk;
  desk.add_example("histogram");
  CHECK_THAT(desk.succeeds("fuzz --kernel-dir . --test 'grep -q atomic {}' --reduce --output found --json"),
             HEDDLE_CONTAINS(R"("kernels": 2, "interesting": 1)"));
  CHECK_THAT(desk.get("found/accepted/histogram.hed/finding.txt"),
             HEDDLE_CONTAINS("repeat: heddle fuzz --kernels"));
  CHECK_THAT(desk.get("found/accepted/histogram.hed/reduced.hed"),
             HEDDLE_CONTAINS("threads(1)") && !HEDDLE_CONTAINS("for "));
  CHECK_THAT(desk.succeeds("fuzz --kernels found/accepted/histogram.hed/reduced.hed --json"),
             HEDDLE_CONTAINS(R"("interesting": 0, "resumed": 0, "invalid": [])"));
}

TEST_CASE("lint reports a missing barrier, and mends the file") {
  const Desk desk;
  const std::string head =
      "kernel k(y: i32[128]) grid(1) threads(128) sync(manual) {\n  shared s: i32[128]\n";
  const std::string store = "  s[thread.x] = 1  # mine\n";
  const std::string load = "  y[thread.x] = s[127 - thread.x]\n}\n";
  const std::string right = head + store + "  barrier\n" + load;
  desk.put("k.hed", head + store + load);
  desk.fails(1, "lint k.hed", "k.hed:4:17: missing barrier: read after write on 's'");
  CHECK_THAT(desk.heddle("lint k.hed --json").out, HEDDLE_CONTAINS(R"("kind": "missing", "harmful": true)"));
  desk.fails(2, "lint k.hed -o out.hed", "--fix");
  CHECK(desk.succeeds("lint k.hed --fix -o -") == right);
  CHECK(desk.get("k.hed") != right);
  desk.succeeds("lint k.hed --fix");
  CHECK(desk.get("k.hed") == right);
  const Reply clean = desk.heddle("lint k.hed");
  CHECK((clean.status == 0 && clean.out.empty() && clean.err.empty()));

  desk.put("k.hed", head + "  barrier\n" + store + "  barrier\n" + load);
  desk.fails(0, "lint k.hed", "k.hed:3:3: needless barrier");

  desk.put("k.hed", head + "  y[thread.x] = y[127 - thread.x]\n}\nkernel other() grid(1) threads(1) {}\n");
  desk.fails(1, "lint k.hed --kernel k --fix", "other kernels");
  const std::string commented = head + "  y[thread.x] = y[127 - thread.x]  # mine\n}\n";
  desk.put("k.hed", commented);
  desk.fails(1, "lint k.hed --fix", "comments");
  desk.fails(1, "lint k.hed --fix -o ./k.hed", "comments");
  CHECK(desk.get("k.hed") == commented);
  desk.succeeds("lint k.hed --kernel k --fix -o new.hed");
  desk.succeeds("lint new.hed");
  desk.succeeds("run new.hed --verify");
}

TEST_CASE("reduce keeps a kernel valid, and refuses one that the test does not hold for") {
  const Desk desk;
  desk.add_example("scan");
  // Without its first store, the kernel would still pass the test, but would read what was never written.
  desk.succeeds("reduce scan.hed rows=1 --test 'grep -q \"= s\\[\" {}' -o small.hed");
  CHECK_THAT(desk.succeeds("fuzz --kernels small.hed --test valid --json"),
             HEDDLE_CONTAINS(R"("interesting": 1)"));
  CHECK(desk.get("small.hed").size() < desk.get("scan.hed").size());
  desk.fails(1, "reduce scan.hed --test miscompiled -o out", "nothing to reduce");
}

TEST_CASE("a kernel that fuzz or reduce wrote runs with the arguments in its comment") {
  const Desk desk;
  CHECK_THAT(desk.succeeds("fuzz --generate 2 --json --test '\"" HEDDLE_PROGRAM "\" run {} --verify'"),
             HEDDLE_CONTAINS(R"("interesting": 2)"));
  for (const char* name : {"small.hed", "@é.hed", "small.yaml"}) {
    desk.succeeds(
        fmt::format("reduce saxpy.hed a=2 x=x.npy y=y.npy --test 'grep -q \"n: i32\" {{}}' -o {}", name));
    desk.succeeds(fmt::format("run {} --verify", name));
  }
  desk.put("set.hed",
           "# arguments: n is the length\n# arguments: a=2 x=x.npy y=y.npy\r\n" + desk.get("saxpy.hed"));
  CHECK(desk.saxpy_result("set.hed") == twice_x_plus_y());
  desk.fails(1, "run set.hed n=4", "a has no value");
}

TEST_CASE("a command sees a file as its author wrote it") {
  const Desk desk;
  desk.put("marked.hed", "# MARK\n" + desk.get("saxpy.hed"));
  CHECK_THAT(desk.succeeds("fuzz --kernels marked.hed saxpy.hed --test 'grep -q MARK {}' --json"),
             HEDDLE_CONTAINS(R"("kernels": 2, "interesting": 1)"));
  CHECK_THAT(desk.succeeds("reduce saxpy.hed --test 'grep -qF \"*\" {}' -o -"), HEDDLE_CONTAINS(" * "));
  CHECK(!desk.has("-"));
  desk.succeeds("reduce saxpy.hed --test 'grep -qF \"*\" {}' -o /dev/stdout >printed");
  CHECK_THAT(desk.get("printed"), HEDDLE_CONTAINS(" * ") && !HEDDLE_CONTAINS(".npy"));
}

TEST_CASE("fuzz tries each kernel of a folder once, and files each apart") {
  const Desk desk;
  desk.put("two.hed", "kernel a() grid(1) threads(1) {}\nkernel b() grid(1) threads(1) {}\n");
  desk.put("a b.hed", "kernel spaced() grid(1) threads(1) {}");
  desk.put("a-b.hed", "kernel dashed() grid(1) threads(1) {}");
  desk.put("skip", "other/../saxpy.hed\n");
  for (int round = 0; round < 2; ++round) {
    CHECK_THAT(desk.succeeds("fuzz --kernel-dir . --exclude-file skip --test valid --json"),
               HEDDLE_CONTAINS(R"("kernels": 4, "interesting": 4)"));
  }
  CHECK_THAT(desk.get("findings/accepted/two.hed:b/kernel.hed"), HEDDLE_CONTAINS("kernel b("));
  CHECK_THAT(desk.get("findings/accepted/a-b.hed/kernel.hed"), HEDDLE_CONTAINS("spaced"));
  CHECK_THAT(desk.get("findings/accepted/a-b.hed-1/kernel.hed"), HEDDLE_CONTAINS("dashed"));
}

TEST_CASE("fuzz does not blame Heddle for a file's endless loop") {
  const Desk desk;
  desk.put("endless.hed",
           "kernel k(x: i32[256]) grid(1) threads(256) {\nwhile x[thread.x] < 200 { x[thread.x] = 0 }\n}");
  CHECK_THAT(desk.succeeds("fuzz --kernels endless.hed --timeout 0.2 --json"),
             HEDDLE_CONTAINS(R"("interesting": 0)") && HEDDLE_CONTAINS("in the reference"));
}

TEST_CASE("fuzz and reduce say what keeps them from working") {
  const Desk desk;
  desk.fails(1, "fuzz --generate 1 --output saxpy.hed/out", "cannot write in this folder");
  desk.fails(2, "fuzz --generate 1 --timeout nan", "finite");
  desk.fails(1, "reduce saxpy.hed --test valid -o saxpy.hed/out", "cannot write in this folder");
  desk.fails(1, "reduce saxpy.hed --test valid -o .", "takes a file");
  desk.fails(1, "reduce saxpy.hed --test './missing {}' -o out", "cannot find");
  desk.fails(1, "reduce saxpy.hed --test './saxpy.hed {}' -o out", "cannot execute");
  desk.fails(1, "reduce saxpy.hed --test 'sleep 30; cat {}' --timeout 0.2 -o out", "time limit");
}

TEST_CASE("check takes a launch of PTX, or a trace of them") {
  const Desk desk;
  desk.put("k.ptx", R"(.version 7.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u32 n, .param .u64 x, .param .u64 y) {
  .reg .pred %p;
  .reg .b32 %r<4>;
  .reg .b64 %rd<4>;
  ld.param.u32 %r1, [n];
  ld.param.u64 %rd1, [x];
  ld.param.u64 %rd2, [y];
  mov.u32 %r2, %tid.x;
  setp.ge.u32 %p, %r2, %r1;
  @%p ret;
  mul.wide.u32 %rd3, %r2, 4;
  add.s64 %rd1, %rd1, %rd3;
  add.s64 %rd2, %rd2, %rd3;
  ld.global.u32 %r3, [%rd1];
  st.global.u32 [%rd2], %r3;
  ret;
})");
  const std::string launch = "check k.ptx --grid 1 --threads 32 arg0=i32:4 arg1=0x100:16 ";
  CHECK_THAT(desk.succeeds(launch + "arg2=0x110"), Catch::Matchers::StartsWith("idempotent"));
  CHECK_THAT(desk.succeeds(launch + "arg2=0x10c"), HEDDLE_CONTAINS("to save: 4 bytes"));
  desk.fails(1, launch, "needs arg2");
  desk.fails(1, launch + "arg2=i32:1", "it takes 8 bytes");
  desk.fails(2, "check k.ptx arg0=1", "needs --grid");

  const auto traced = [](std::string_view name, std::string_view params) {
    return fmt::format(R"({{"name": "{}", "grid_dims": [1,1,1], "block_dims": [32,1,1], "params": {}}})",
                       name, params);
  };
  const auto with_y = [&](int y) {
    return traced("copy", fmt::format("[4,0,0,0, 0,0,0,0, 0,1,0,0,0,0,0,0, {},1,0,0,0,0,0,0]", y));
  };
  desk.put("t.json", fmt::format("[{}, {}, {}, {}]", with_y(16), with_y(12), traced("copy", "null"),
                                 traced("other", "[]")));
  CHECK_THAT(
      desk.succeeds("check k.ptx --trace t.json"),
      Catch::Matchers::StartsWith("0 copy: idempotent\n1 copy: not proven") &&
          HEDDLE_CONTAINS(
              "1 of 4 launches of 2 kernels are idempotent; no_arguments: 1; no_kernel: 1; overlap: 1"));
  desk.put("short.json", fmt::format("[\n{}]", traced("copy", "[4]")));
  desk.fails(1, "check k.ptx --trace short.json", "short.json:2:1: copy takes 24 bytes");

  CHECK_THAT(desk.succeeds("run k.ptx --grid 1 --threads 32 arg0=i32:3 arg1=x.npy arg2=@arg1 --audit"),
             HEDDLE_CONTAINS("it saves 12 bytes, and 12 would do"));
}

}  // namespace heddle::test
