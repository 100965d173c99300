#include "bindings/transforms.h"

#include <climits>
#include <unordered_map>
#include <unordered_set>

#include "autograd/backward.h"
#include "bindings/bindings.h"
#include "ops/autocast.h"
#include "ops/views.h"

// The trace of one example, for vmap: see chainerx/_batching.py. Since it is made anew in each call, it is in C++, and
// notes only the operations that depend on the example. The results of the others are used as they are.

namespace chainerx {
namespace {

thread_local PyObject* lifted = nullptr;

// Memory that holds values of one example and has outlived its trace, such as the state of a recurrent link.
auto& escaped = *new std::unordered_map<const Storage*, std::weak_ptr<Storage>>;

template <class Visit>
void ForEachArray(List<Argument> arguments, Visit visit) {
  for (const Argument& argument : arguments) {
    if (const Array* array = std::get_if<Array>(&argument)) visit(*array);
    if (const Arrays* arrays = std::get_if<Arrays>(&argument)) std::ranges::for_each(*arrays, visit);
  }
}

class ExampleTrace : public Tracer {
 public:
  // Primitives named in `noisy` differ between examples whatever their arguments. Operations in `checking` validate
  // their arguments, so they run even if their results are not used.
  ExampleTrace(py::object batcher, std::vector<std::string> noisy, std::vector<std::string> checking)
      : batcher(std::move(batcher)), noisy_(std::move(noisy)), checking_(std::move(checking)) {
    is_tracer = true;
  }

  ~ExampleTrace() override {
    steps_.clear();
    values_.clear();
    std::erase_if(escaped, [](const auto& item) { return item.second.expired(); });
    for (const auto& [address, memory] : memories_) {
      if (memory.storage.use_count() > 1) escaped[address] = memory.storage;
    }
  }

  // The innermost one, if it is the thread's observer.
  static ExampleTrace* Current() { return IsTracing() ? dynamic_cast<ExampleTrace*>(CurrentObserver()) : nullptr; }
  ExampleTrace* Outer() const { return dynamic_cast<ExampleTrace*>(outer); }

  // Each example must have its memory to itself.
  py::object Record(const Arrays& examples, const py::function& function) {
    if (std::exchange(has_started_, true)) throw ChainerxError("a trace records once");
    for (const Array& example : examples) {
      if (example.body()->label == 0) Relabel(example);
      NewValue(example);
    }
    input_count_ = examples.size();
    outer = SetObserver(this);
    const std::shared_ptr<void> restore(nullptr, [&](void*) { SetObserver(std::exchange(outer, nullptr)); });
    const py::object result = function();
    for (const auto& [storage, bytes] : shared_) {
      if (!bytes.empty() && bytes != std::string_view(storage->data, storage->bytes)) Refuse(kOverwrites);
    }
    return result;
  }

  void OnEnter(const OpDef& op, List<Argument> arguments) override {
    Step step = Begin(op.name, arguments, false);
    step.op = &op;
    step.is_needed = std::ranges::count(checking_, op.name) > 0;
    if (op.tags & OpDef::kWrites && std::string_view(op.parameters).starts_with("dst"))
      CheckWrite(std::get<Array>(arguments[0]), step.depends);
    if (Tracer* tracer = OuterTracer()) tracer->OnEnter(op, arguments);
    open_.push_back(std::move(step));
  }

  void OnExit(const List<Array>* results) override {
    End(results);
    if (Tracer* tracer = OuterTracer()) tracer->OnExit(results);
  }

  void OnLaunch(const Kernel& kernel, const KernelCall& call) override {
    for (const Array& array : call.in) NoteRawUse(array, "runs a kernel that belongs to no operation");
    const bool depends = IsHidden() || std::ranges::any_of(call.in, [&](const Array& a) { return Depends(a); });
    for (const Array& array : call.out) {
      if (array && IsInside() && IsArgument(open_.back(), array)) CheckWrite(array, true);
      if (array && depends) MemoryOf(array);
    }
    if (IsInside()) open_.back().is_composite = false;
    if (outer != nullptr) outer->OnLaunch(kernel, call);
  }

  void OnHostAccess(const Array& array) override {
    NoteRawUse(array, "uses a value on the host that differs between examples");
    if (outer != nullptr) outer->OnHostAccess(array);
  }

  void OnDefinition(py::handle name, List<Array> arrays) const {
    if (!IsInside() && std::ranges::any_of(arrays, [&](const Array& a) { return Depends(a); }))
      Refuse(Text("gives ", std::string(py::str(name)), " a gradient of its own"));
  }

  // Calls a function that is one operation for every trace in progress, whatever it does inside.
  static Arrays Primitive(const py::object& op, const Arrays& arrays, const py::function& function) {
    const std::vector<Argument> arguments(arrays.begin(), arrays.end());
    const std::string name = py::str(op.attr("name"));
    std::vector<ExampleTrace*> entered;
    const auto end = [&](const List<Array>* results) {
      for (ExampleTrace* trace : std::exchange(entered, {})) trace->End(results);
    };
    const std::shared_ptr<void> abandon(nullptr, [&](void*) { end(nullptr); });
    for (ExampleTrace* trace = Current(); trace != nullptr; trace = trace->Outer()) {
      Step step = trace->Begin(name.c_str(), arguments, std::ranges::count(trace->noisy_, name) > 0);
      step.primitive = op;
      step.is_composite = false;
      step.hides = step.depends;
      trace->open_.push_back(std::move(step));
      entered.push_back(trace);
    }
    const Arrays results = ToArrays(function().cast<MaybeArrays>());
    const List<Array> list(results);
    end(&list);
    return results;
  }

  bool Depends(const Array& array) const { return array && memories_.contains(array.storage().get()); }

  bool has_effects() const { return has_effects_; }

  // Runs the operations that lead to the outputs as `evaluate(op, arguments)`, with `inputs` in place of the examples
  // and whatever `evaluate` returns in place of its results. An operation with no `rule_for` it gives way to its parts
  // if it can. Gives None for an output that does not depend on the example.
  py::list Run(const Arrays& outputs, const py::list& inputs, const py::function& rule_for,
               const py::function& evaluate) {
    if (!open_.empty() || outer != nullptr || CurrentObserver() == this || std::ssize(inputs) != input_count_)
      throw ChainerxError("a trace runs once it is complete, with an input for each example");
    std::vector<int> returned, last_use(values_.size(), -1);
    const auto need = [&](int value, int user) {
      if (value == kUnknown) Refuse("uses an array that was made from an example by no operation");
      if (value == kShared) return;
      last_use[value] = std::max(last_use[value], user);
      Step* maker = nullptr;
      for (int index : values_[value].makers) {
        Step& step = steps_[index];
        if (index < user && (!maker || !step.is_composite || !rule_for(OpOf(step)).is_none())) maker = &step;
      }
      if (maker != nullptr) maker->is_needed = true;
    };
    for (const Array& output : outputs) need(returned.emplace_back(Find(output)), INT_MAX);
    for (int i = std::ssize(steps_) - 1; i >= 0; --i) {
      for (int k = 0; steps_[i].is_needed && k < steps_[i].inputs.size(); ++k) need(steps_[i].inputs[k], i);
    }

    std::vector<py::object> known(values_.size());
    for (int i = 0; i < input_count_; ++i) known[i] = inputs[i];
    for (int i = 0; i < std::ssize(steps_); ++i) {
      const Step& step = steps_[i];
      if (!step.is_needed) continue;
      std::optional<NoBackpropScope> mode;
      if (!step.backprop) mode.emplace();
      const AutocastScope precision(step.autocast);
      const py::list results = evaluate(OpOf(step), ArgumentsOf(step, known));
      for (int value : step.inputs) {
        if (value >= 0 && last_use[value] == i) known[value] = {};
      }
      for (int k = 0; k < step.results.size(); ++k) {
        if (const int value = step.results[k]; value >= 0 && last_use[value] > i) known[value] = results[k];
      }
    }
    py::list results;
    for (int value : returned) results.append(value == kShared ? py::none() : known[value]);
    return results;
  }

  py::object batcher;
  Observer* outer = nullptr;

 private:
  // In place of a value's index: an array that all examples share, and one that no operation made.
  static constexpr int kShared = -1, kUnknown = -2;
  static constexpr int64_t kMostCompared = 1 << 16;
  static constexpr const char* kOverwrites = "writes to an array that it has used together with an example";

  struct Value {
    Array array;
    SmallVector<int, 2> makers;  // The steps whose result it is, from the innermost out.
  };
  struct Memory {
    std::shared_ptr<Storage> storage;  // Held, so that no address is used twice.
    int age;
    SmallVector<int, 2> values;
  };
  struct Step {
    const OpDef* op = nullptr;
    py::object primitive;
    const char* name = "";  // Only while it is open.
    std::vector<Argument> arguments;
    SmallVector<int, 4> inputs, results;
    int first_value = 0, first_memory = 0;
    bool depends = false, backprop = true, autocast = false, is_needed = false;
    bool is_composite = true;  // Its parts are all that it does.
    bool hides = false;        // It is a primitive, or inside one.
  };

  [[noreturn]] void Refuse(const std::string& problem) const {
    batcher.attr("refuse")(open_.empty() ? py::object(py::none()) : py::str(open_[0].name), problem);
    throw ChainerxError(problem);
  }

  Tracer* OuterTracer() const { return outer != nullptr && outer->is_tracer ? static_cast<Tracer*>(outer) : nullptr; }
  bool IsInside() const { return !open_.empty() && open_.back().depends; }
  bool IsHidden() const { return !open_.empty() && open_.back().hides; }
  static py::object OpOf(const Step& step) {
    return step.op != nullptr ? py::cast(step.op, py::return_value_policy::reference) : step.primitive;
  }

  static bool IsArgument(const Step& step, const Array& array) {
    bool found = false;
    ForEachArray(step.arguments, [&](const Array& argument) { found |= argument.storage() == array.storage(); });
    return found;
  }

  Memory& MemoryOf(const Array& array) {
    const int age = memories_.size();
    return memories_.try_emplace(array.storage().get(), Memory{array.storage(), age, {}}).first->second;
  }

  int NewValue(const Array& array) {
    const int value = values_.size();
    values_.push_back({array, {}});
    MemoryOf(array).values.push_back(value);
    if (array.body()->label != 0) by_label_[array.body()->label] = value;
    return value;
  }

  int Find(const Array& array) const {
    const auto memory = memories_.find(array.storage().get());
    if (memory == memories_.end()) {
      if (const auto old = escaped.find(array.storage().get()); old != escaped.end() && !old->second.expired())
        Refuse("uses a value that an earlier call kept, such as a link's state, and that is of one example only");
      return kShared;
    }
    if (IsHidden()) {
      const Step& primitive = *std::ranges::find(open_, true, &Step::hides);
      if (memory->second.age < primitive.first_memory && !IsArgument(primitive, array))
        Refuse("uses a value that differs between examples, but is not one of its inputs");
    }
    if (const auto found = by_label_.find(array.body()->label); found != by_label_.end()) return found->second;
    // A node keeps a view of its result from before that has a label.
    for (int value : memory->second.values) {
      const Array& other = values_[value].array;
      if (other.offset() == array.offset() && other.shape() == array.shape() && other.strides() == array.strides())
        return value;
    }
    return kUnknown;
  }

  void NoteRawUse(const Array& array, const char* problem) {
    if (!Depends(array) || array.size() == 0) return;
    if (!IsInside()) Refuse(problem);
    Find(array);
    open_.back().is_composite = false;
  }

  void CheckWrite(const Array& target, bool depends) {
    if (!depends && shared_.contains(target.storage().get())) Refuse(kOverwrites);
    if (!depends) return;
    if (!IsInside()) Refuse("writes in place, to or from an array that differs between examples");
    if (!Depends(target)) {
      Refuse(
          "writes to an array that all examples share, as when batch statistics go into running averages. Run it "
          "with chainer.using_config('train', False), or normalize by groups or layers instead");
    }
    Step& writer = *std::ranges::find(open_, true, &Step::depends);
    writer.is_composite = false;
    if (MemoryOf(target).age < writer.first_memory) writer.is_needed = has_effects_ = true;
  }

  Step Begin(const char* name, List<Argument> arguments, bool is_noisy) const {
    Step step;
    step.name = name;
    step.hides = IsHidden();
    step.depends = is_noisy || step.hides;
    const Array* last = nullptr;
    ForEachArray(arguments, [&](const Array& array) {
      step.inputs.push_back(Find(array));
      step.depends |= step.inputs.back() != kShared;
      last = &array;
    });
    if (!step.depends) return step;
    step.arguments.assign(arguments.begin(), arguments.end());
    step.backprop = last == nullptr || IsRecording(last->device().context(), kDefaultGraph);
    step.autocast = last != nullptr && IsAutocasting(last->device());
    step.first_value = values_.size();
    step.first_memory = memories_.size();
    return step;
  }

  void End(const List<Array>* results) {
    Step step = std::move(open_.back());
    open_.pop_back();
    if (!step.depends || results == nullptr) return;
    for (const Array& result : *results) {
      int value = kShared;
      if (result && (Depends(result) || !IsArgument(step, result))) {
        MemoryOf(result);
        if (IsHidden()) continue;
        const auto found = by_label_.find(result.body()->label);
        step.is_composite &= found != by_label_.end();
        value = found != by_label_.end() ? found->second : NewValue(result);
        if (value < step.first_value) value = kShared;  // An argument that is handed back is the same value.
      }
      step.results.push_back(value);
      if (value >= 0) values_[value].makers.push_back(steps_.size());
    }
    if (IsHidden()) return;
    if (IsInside() && step.inputs.contains(kUnknown)) open_.back().is_composite = false;
    ForEachArray(step.arguments, [&](const Array& array) {
      const Storage& storage = *array.storage();
      const auto [entry, is_new] = shared_.try_emplace(&storage);
      if (is_new && storage.borrowed && storage.bytes <= kMostCompared && array.device().is_native() &&
          !array.body()->vertex && !Depends(array)) {
        entry->second.assign(storage.data, storage.bytes);
      }
    });
    steps_.push_back(std::move(step));
  }

  static py::list ArgumentsOf(const Step& step, const std::vector<py::object>& known) {
    const int* value = step.inputs.begin();
    const auto next = [&](const Array& array) { return *value++ == kShared ? Wrap(array) : known[value[-1]]; };
    py::list arguments;
    for (const Argument& argument : step.arguments) {
      if (const Arrays* arrays = std::get_if<Arrays>(&argument)) {
        py::list items;
        for (const Array& array : *arrays) items.append(next(array));
        arguments.append(items);
      } else {
        const Array* array = std::get_if<Array>(&argument);
        arguments.append(array != nullptr ? next(*array) : ToPython(argument));
      }
    }
    return arguments;
  }

  std::vector<std::string> noisy_, checking_;
  std::vector<Value> values_;
  std::vector<Step> open_, steps_;  // A step follows its parts.
  std::unordered_map<uint64_t, int> by_label_;
  std::unordered_map<const Storage*, Memory> memories_;  // All that depends on the example.
  // What the steps will read again when they run. NumPy's writes are not heard, so its small arrays are compared.
  std::unordered_map<const Storage*, std::string> shared_;
  int input_count_ = 0;
  bool has_started_ = false, has_effects_ = false;
};

// The array at a vertex of its own, by which to differentiate. Nothing is stored there.
Array AtOwnVertex(const Array& array) {
  if (IsInGraph(array, kDefaultGraph) || !IsFloat(array.dtype())) return Identity(array);
  const Array view = Identity(array);
  RequireGrad(view);
  view.body()->grads.clear();
  return view;
}

// Whether a backward pass from the arrays would store a gradient anywhere.
bool ReachesStoredGradient(const Arrays& arrays) {
  std::vector<const Vertex*> pending;
  std::unordered_set<const Node*> seen;
  for (const Array& array : arrays) pending.push_back(array.body()->vertex.get());
  while (!pending.empty()) {
    const Vertex* vertex = pending.back();
    pending.pop_back();
    if (vertex == nullptr) continue;
    if (!vertex->creator) {
      if (const Array owner(vertex->owner.lock()); owner && IsGradRequired(owner)) return true;
    } else if (seen.insert(vertex->creator.get()).second) {
      for (const Node::Input& input : vertex->creator->inputs) pending.push_back(input.vertex.get());
    }
  }
  return false;
}

}  // namespace

py::handle Lifted() { return lifted; }

Observer* ProgramTracer() {
  Observer* observer = CurrentObserver();
  for (const ExampleTrace* trace = ExampleTrace::Current(); trace != nullptr; trace = trace->Outer())
    observer = trace->outer;
  return observer != nullptr && observer->is_tracer ? observer : nullptr;
}

void NoteDefinition(py::handle name, List<Array> inputs, List<Array> outputs) {
  for (const ExampleTrace* trace = ExampleTrace::Current(); trace != nullptr; trace = trace->Outer()) {
    trace->OnDefinition(name, inputs);
    trace->OnDefinition(name, outputs);
  }
}

py::handle RefusingBatcher(const py::error_already_set& error) {
  const ExampleTrace* trace = ExampleTrace::Current();
  return trace != nullptr && error.matches(trace->batcher.attr("Error")) ? trace->batcher.ptr() : nullptr;
}

void BindTransforms(py::module_& m) {
  py::class_<ExampleTrace>(m, "ExampleTrace")
      .def(py::init<py::object, std::vector<std::string>, std::vector<std::string>>())
      .def_property_readonly("has_effects", &ExampleTrace::has_effects)
      .def("record", &ExampleTrace::Record)
      .def("run", &ExampleTrace::Run);
  m.def("as_primitive", ExampleTrace::Primitive);
  m.def("batchers", [] {
    py::list batchers;
    for (const ExampleTrace* trace = ExampleTrace::Current(); trace != nullptr; trace = trace->Outer())
      batchers.append(trace->batcher);
    return batchers;
  });
  m.def("differs_between_examples", [](const Arrays& arrays) {
    for (const ExampleTrace* trace = ExampleTrace::Current(); trace != nullptr; trace = trace->Outer()) {
      if (std::ranges::any_of(arrays, [&](const Array& array) { return trace->Depends(array); })) return true;
    }
    return false;
  });
  m.def("at_own_vertex", AtOwnVertex);
  m.def("reaches_stored_gradient", ReachesStoredGradient);
  m.def("lifted", [] { return py::reinterpret_borrow<py::object>(lifted != nullptr ? lifted : Py_None); });
  m.def("set_lifted",
        [](const std::optional<py::dict>& now) { Py_XSETREF(lifted, now ? now->inc_ref().ptr() : nullptr); });
}

}  // namespace chainerx
