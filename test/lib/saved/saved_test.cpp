#include "heddle/saved.hpp"

#include <fmt/format.h>

#include <future>
#include <random>

#include "heddle/import.hpp"
#include "runtime/inputs.hpp"
#include "serialize/document.hpp"
#include "support/catch.hpp"
#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace heddle::test {
namespace {

std::string sample(const std::string& name) { return source_path("test/lib/saved/samples/" + name); }

Outcome run_saved(const Kernel& kernel, const Inputs& inputs) {
  const Device device = Device::simulator(kernel.target);
  return runtime::run(device, device.load(kernel), inputs);
}

DevicePointer at(uint64_t address) { return {address}; }

struct Form {
  const char* file;
  const yaml::Form& form;
  std::string (*again)(std::string_view text);
};
const std::array<Form, 3> kForms{{
    {"1/graph.yaml", yaml::kGraph, [](std::string_view text) { return to_yaml(from_yaml(text, "f.yaml")); }},
    {"1/sm_90.yaml", yaml::kKernel,
     [](std::string_view text) { return to_yaml(kernel_from_yaml(text, "f.yaml")); }},
    {"1/contract.yaml", yaml::kContract,
     [](std::string_view text) { return to_yaml(contract_from_yaml(text, "f.yaml")); }},
}};

TEST_CASE("a saved graph and a saved kernel keep the words of an assumption") {
  const Graph graph = parse("kernel k(n: i32) grid(1) threads(1) { assume n > 0, \"n is too small\" }");
  const Kernel kernel = kernel_from_yaml(to_yaml(compile(from_yaml(to_yaml(graph)), Target::named("sm_80"))));
  CHECK_THROWS_WITH(kernel.signature.bind(std::array<Argument, 1>{0}),
                    HEDDLE_CONTAINS("with n = 0: n is too small"));
}

TEST_CASE("the samples of version 1 compute what their source does") {
  const Graph source = parse(read_file(sample("sample.hed")));
  const Inputs inputs = inputs_for(source, "n=150 width=7 gain=2");
  const Outcome want = run_reference(source, inputs);
  check_same(run_reference(load_graph(sample("1/graph.yaml")), inputs), want);
  for (const char* file : {"1/gfx942.yaml", "1/sm_90.yaml"}) {
    const Kernel kernel = load_kernel(sample(file));
    check_same(run_saved(kernel, inputs), want, 1e-6);
    const auto bind = [&](int width, uint64_t x) {
      kernel.signature.bind(std::array<Argument, 5>{150, width, 2.0F, at(x), at(0x2000)});
    };
    CHECK_THROWS_WITH(bind(0, 0x1000), "sample.hed:3:10: the launch breaks this assumption, with width = 0");
    CHECK_THROWS_WITH(bind(7, 0x1004), HEDDLE_CONTAINS("aligned to 16"));
    CHECK_THROWS_WITH(bind(7, 0x2010), HEDDLE_CONTAINS("x is noalias, but overlaps y"));
  }

  const Graph product = parse(read_file(sample("product.hed")));
  const Kernel with_maps = load_kernel(sample("1/tensor_maps.yaml"));
  CHECK(with_maps.layout.tensor_maps.size() == 2);
  check_same(run_saved(with_maps, inputs_for(product, "k=128")),
             run_reference(product, inputs_for(product, "k=128")), 1e-3);
}

TEST_CASE("the sample of gathers, scans, waves and fences computes what its source does") {
  const Graph source = parse(read_file(sample("sparse.hed")));
  const Inputs inputs = inputs_for(source, "a=0.5");
  check_same(run_reference(load_graph(sample("1/sparse.yaml")), inputs), run_reference(source, inputs));
}

TEST_CASE("the sample of an imported kernel runs") {
  const Kernel kernel = load_kernel(sample("1/imported.yaml"));
  const Device device = Device::simulator(kernel.target);
  const DeviceBuffer x = device.allocate(u32, 3);
  device.load(kernel).launch({}, LaunchShape{.threads = {3, 1, 1}}, x, std::array{10, 2});
  CHECK(x.download<int>() == std::vector{10, 12, 14});
  const std::array<uint64_t, 2> bytes{0x1000, 0};
  CHECK(kernel.contract.count(
            Bytes::Written, {.argument_bytes = std::as_bytes(std::span(bytes)), .threads = {3, 1, 1}}) == 12);
}

TEST_CASE("the sample of a contract answers") {
  const Contract contract = load_contract(sample("1/contract.yaml"));
  CHECK(contract.idempotence() == Idempotence::NonIdempotent);
  CHECK(contract.reason().text == "it updates y in place");
  const std::array<Argument, 5> arguments{150, 7, 2.0F, at(0x1000), at(0x2000)};
  CHECK(contract.check({arguments}).cause == LaunchVerdict::Cause::Overlap);
  CHECK(contract.check(0, 7, 2.0F, at(0x1000), at(0x2000)).idempotent);
  std::vector<PitchedRange> to_save;
  contract.for_each(Bytes::ToSave, {arguments}, [&](const PitchedRange& range) { to_save.push_back(range); });
  CHECK((to_save == std::vector<PitchedRange>{{0x2004, 4, 150, 8}}));
}

TEST_CASE("every example runs and answers the same after it is saved") {
  size_t turn = 0;
  for (const auto& [name, words] : example_launches()) {
    INFO(name << " " << words);
    const Graph graph = example(name);
    const Inputs inputs = inputs_for(graph, words);
    const Target& target = Target::all()[++turn % Target::all().size()];
    const auto how = turn % 2 == 0 ? runtime::Specialize::None : runtime::Specialize::Values;
    const Kernel kernel = compile(graph, target, {.known = runtime::specialization_for(inputs, how)});
    const std::string text = to_yaml(kernel);
    const Kernel back = kernel_from_yaml(text);
    CHECK((to_yaml(back) == text));
    CHECK((to_header(back) == to_header(kernel)));
    CHECK(back.contract.needs_no_check() == kernel.contract.needs_no_check());
    const runtime::Job job(Device::simulator(target), kernel.signature, inputs);
    CHECK((back.layout.pack(back.signature.bind(job.arguments())) ==
           kernel.layout.pack(kernel.signature.bind(job.arguments()))));
    for (const Bytes set : {Bytes::Read, Bytes::Written, Bytes::SurelyWritten, Bytes::ToSave})
      CHECK(back.contract.count(set, {job.arguments()}) == kernel.contract.count(set, {job.arguments()}));
  }
  CHECK(contract_from_yaml(to_yaml(Contract())).check(LaunchView{}).cause == LaunchVerdict::Cause::Unbounded);
}

TEST_CASE("what other compilers wrote can be saved") {
  const std::string nvcc = cuda_tool("nvcc");
  if (nvcc.empty()) return;
  const ScratchFolder folder;
  const std::string source = source_path("test/peers/kernels.cu"), ptx = folder / "kernels.ptx";
  REQUIRE(shell(fmt::format("{} -w -ptx -arch=sm_90 -o {} '{}'", nvcc, ptx, source)).status == 0);
  const PtxModule module(read_file(ptx), "kernels.ptx");
  REQUIRE(module.kernels().size() > 3);
  for (const PtxModule::Entry& entry : module.kernels()) {
    INFO(entry.name);
    const Kernel kernel = compile(module.import(entry), Target::named("sm_90"));
    CHECK((to_header(kernel_from_yaml(to_yaml(kernel))) == to_header(kernel)));
  }
}

TEST_CASE("a newer version and another form are refused by name") {
  for (const auto& [file, form, again] : kForms) {
    std::string text = read_file(sample(file));
    for (const Form& other : kForms) {
      if (other.again == again) continue;
      CHECK_THROWS_WITH(other.again(text),
                        fmt::format("f.yaml:1:1: this is {}, and not {}", form.noun, other.form.noun));
    }
    text.replace(text.find('1'), 1, std::to_string(form.version + 1) + "\nnew_field: [1]");
    CHECK_THROWS_WITH(again(text), HEDDLE_CONTAINS(fmt::format("f.yaml:1:1: this is {} in version {}",
                                                               form.noun, form.version + 1)));
  }
}

TEST_CASE("a damaged file is refused by name, unless it still means the same") {
  std::mt19937 random(1);
  for (const auto& [file, form, again] : kForms) {
    const std::string good = read_file(sample(file)), meaning = again(good);
    int refused = 0;
    for (int round = 0; round < 150; ++round) {
      std::string text = good;
      const size_t place = random() % (round < 40 ? 50 : text.size());
      if (round % 4 == 0) text.resize(place);
      if (round % 4 == 1) text[place] = static_cast<char>(text[place] ^ 1 << random() % 8);
      if (round % 4 == 2) text.erase(place, 1 + random() % 100);
      if (round % 4 == 3) text.at(text.find_last_of("0123456789", std::max<size_t>(place, 20))) ^= 1;
      INFO(text);
      try {
        const bool means_the_same = again(text) == meaning;
        CHECK(means_the_same);
      } catch (const Error& error) {
        CHECK(error.location().file == "f.yaml");
        ++refused;
      }
    }
    CHECK(refused > 140);
  }
}

TEST_CASE("a right checksum does not let a launch leave its tables") {
  const std::string good = read_file(sample("1/tensor_maps.yaml"));
  const auto with = [&](std::string_view key, std::string_view value) {
    std::string text = good;
    const size_t begin = text.find(key) + key.size();
    text.replace(begin, text.find_first_not_of("0123456789", begin) - begin, value);
    return kernel_from_yaml(
        yaml::write_document(yaml::kKernel, yaml::Document(yaml::kKernel, text, "").body()), "f.yaml");
  };
  CHECK(with("dynamic_shared_bytes: ", "77").code.dynamic_shared_bytes == 77);
  for (const char* key :
       {"holds: ", " a: ", "index: ", "tensor_maps: [", "starts: [", "extents: [", "grid: [", "threads: [",
        "offset: ", "bound_steps: ", "low: ", "origin: ", "alignment: "}) {
    INFO(key);
    CHECK_THROWS_WITH(with(key, "60000"), HEDDLE_CONTAINS("f.yaml:1:1: the file is damaged: "));
  }
}

TEST_CASE("threads may save to one path while others load it") {
  const ScratchFolder folder;
  const std::string path = folder / "kernel.yaml";
  CHECK_THROWS_WITH(load_kernel(path), HEDDLE_CONTAINS(path + ": cannot read"));
  const Kernel kernel = compile(example("fill"), Target::named("gfx942"));
  CHECK_THROWS_WITH(save(kernel, folder / "no/kernel.yaml"), HEDDLE_CONTAINS("cannot write"));
  std::array<std::future<bool>, 4> threads;
  for (std::future<bool>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      bool is_whole = true;
      for (int round = 0; round < 10; ++round) {
        save(kernel, path);
        is_whole &= load_kernel(path).code.bytes == kernel.code.bytes;
      }
      return is_whole;
    });
  }
  for (std::future<bool>& thread : threads) CHECK(thread.get());
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

}  // namespace
}  // namespace heddle::test
