#include <map>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "autograd/engine.h"
#include "autograd/leaf_watch.h"
#include "bindings/bindings.h"
#include "front/framework.h"
#include "kernels/launch.h"

// The backward pass over the Python graph of VariableNodes and FunctionNodes: see chainer/_graph/strategies.py.

namespace chainerx {
namespace {

// Between built-in functions a gradient stays a core array. It becomes a Variable only if Python needs to see it.
struct Gradient {
  explicit operator bool() const { return array || variable; }

  py::object AsVariable() const {
    if (variable) return variable;
    return array ? NewVariable(ExportArray(array), true) : py::none();
  }
  Array AsArray() && { return variable ? ImportArray(RawArrayOf(variable)) : std::move(array); }

  Array array;
  py::object variable;
};

Gradient FromPython(py::object value) {
  if (framework().variable.Has(value)) return {{}, std::move(value)};
  if (value.is_none() || PyUnicode_Check(value.ptr())) return {};  // A string marks a gradient that was never set.
  return {{}, NewVariable(value, true)};
}

py::object InputsOf(py::handle function) {
  const auto& builtin = framework().builtin;
  return builtin.Has(function) ? builtin.inputs(function) : function.attr("inputs");
}

class VariableBackprop {
 public:
  // With `direct`, built-in nodes run their pullbacks here; otherwise every node's _backprop_ is called.
  // With `wanted`, a set of VariableNodes, gradients go only to those, and are not added to the Variables' own.
  VariableBackprop(bool direct, bool retain_grad, py::object wanted, py::object targets, py::object loss_scale)
      : direct_(direct),
        retain_grad_(retain_grad),
        wanted_(std::move(wanted)),
        targets_(std::move(targets)),
        loss_scale_(std::move(loss_scale)) {}

  // With None, the node's creator runs although it gets no gradient.
  void AddFromPython(py::handle node, py::object gradient) {
    if (gradient.is_none()) forced_ = framework().node.creator(Checked(node));
    Add(Checked(node), FromPython(std::move(gradient)));
  }

  // Removes what has been gathered for a node so far, for a backward_accumulate to add to.
  py::object Take(py::handle node) {
    AddStored(Checked(node));
    return std::exchange(EntryOf(node).total, {}).AsVariable();
  }

  // Leaves out the paths from one target to another. Call it before adding.
  void StopAtTargets() { stops_ = !stores(); }

  // Returns the gradients of the targets.
  py::dict Run(py::handle self) {
    try {
      Propagate(self);
    } catch (...) {
      for (const auto& [variable, stored] : taken_) {
        if (framework().variable.grad(variable).is_none()) framework().variable.grad.Set(variable, stored);
      }
      throw;
    }
    return results_;
  }

 private:
  void Propagate(py::handle self) {
    const LeafWatch watch;
    const bool is_watched = watch.outer != nullptr && stores() && CurrentObserver() == nullptr;
    if (is_watched) CountUses();
    while (!queue_.empty()) {
      backprop_host.check_interrupt();
      const py::object function = std::get<py::handle>(queue_.top()).cast<py::object>();
      queue_.pop();
      Step(function, self);
      if (is_watched) FinishLeavesOf(function, *watch.outer);
    }
    // In order of discovery and not of address, so that two recordings of a pass agree.
    std::map<int64_t, py::object> leaves;
    for (const auto& [key, entry] : entries_) {
      if (entry.total) leaves.emplace(entry.serial, entry.node);
    }
    for (const auto& [serial, node] : leaves) {
      if (!stops_) CheckLeaf(node);
    }
    for (const auto& [serial, node] : leaves) FinishLeaf(node);
  }

  void FinishLeaf(py::handle node) {
    const size_t taken = taken_.size();
    AddStored(node);
    Finish(node, std::exchange(EntryOf(node).total, {}), true);
    taken_.resize(taken);
  }

  static py::tuple LinkedInputsOf(py::handle function) {
    const py::object inputs = InputsOf(function);
    return inputs.is_none() ? py::tuple() : py::tuple(inputs);
  }

  void CountUses() {
    std::vector<py::object> functions;
    std::unordered_set<PyObject*> seen;
    for (const auto& [key, function] : queued_) functions.push_back(function), seen.insert(key);
    for (size_t i = 0; i < functions.size(); ++i) {
      for (py::handle input : LinkedInputsOf(functions[i])) {
        const py::object creator = framework().node.creator(Checked(input));
        if (creator.is_none()) {
          ++uses_[input.ptr()];
        } else if (seen.insert(creator.ptr()).second) {
          functions.push_back(creator);
        }
      }
    }
  }

  // Delivers the gradients of the leaves that no other function is still to use.
  void FinishLeavesOf(py::handle function, const LeafListener& listener) {
    for (py::handle input : LinkedInputsOf(function)) {
      const auto uses = uses_.find(input.ptr());
      if (uses == uses_.end() || --uses->second != 0 || !framework().node.creator(Checked(input)).is_none()) continue;
      if (!EntryOf(input).total) continue;
      FinishLeaf(input);
      listener(VariableOf(input).ptr());
    }
  }

  struct Entry {
    py::object node;
    Gradient total;
    int64_t serial;
  };

  bool stores() const { return wanted_.is_none(); }

  static py::handle Checked(py::handle node) {
    if (!framework().node.Has(node))
      throw py::type_error(Text("expected a VariableNode, not ", Py_TYPE(node.ptr())->tp_name));
    return node;
  }

  static void CheckLeaf(py::handle node) {
    const py::object creator = framework().node.creator(node);
    if (creator.is_none() || InputsOf(creator).is_none()) return;
    throw std::runtime_error(Text("backward met a Variable that is not an output of its creator, ",
                                  std::string(py::str(creator.attr("label"))),
                                  ": a function object can be applied only once, so make a new one for each call"));
  }

  // Adds a leaf's own gradient, as late as possible: a pass nested in this one may have added to it.
  // It is taken out of the Variable, because adding may let another thread run. Returns whether there was one.
  bool AddStored(py::handle node) {
    const Framework& f = framework();
    if (!stores() || !f.node.creator(node).is_none()) return false;
    const py::object variable = VariableOf(node);
    if (variable.is_none() || IsArray(RawArrayOf(variable))) return false;
    const py::object stored = f.variable.grad(variable);
    if (stored.is_none() || PyUnicode_Check(stored.ptr())) return false;
    f.variable.grad.Set(variable, Py_None);
    taken_.emplace_back(variable, stored);
    Add(node, FromPython(stored));
    return true;
  }

  Entry& EntryOf(py::handle node) {
    const Framework& f = framework();
    if (const auto found = entries_.find(node.ptr()); found != entries_.end()) return found->second;
    Entry entry{py::reinterpret_borrow<py::object>(node), {}, entry_count_++};
    if (const py::object creator = f.node.creator(node); !creator.is_none() && !(stops_ && targets_.contains(node))) {
      if (queued_.try_emplace(creator.ptr(), creator).second) {
        const py::object rank = f.builtin.Has(creator) ? f.builtin.rank(creator) : creator.attr("rank");
        queue_.emplace(rank.cast<int64_t>(), -static_cast<int64_t>(queued_.size()), creator);
      }
    }
    return entries_.try_emplace(node.ptr(), std::move(entry)).first->second;
  }

  void Add(py::handle node, Gradient gradient) {
    Gradient total = std::exchange(EntryOf(node).total, {});
    if (!total || !gradient) {
      if (gradient) total = std::move(gradient);
    } else if (direct_ && (total.array || gradient.array)) {
      Array sum = std::move(total).AsArray(), addend = std::move(gradient).AsArray();
      if (sum.shape() != addend.shape() || sum.dtype() != addend.dtype()) {
        throw py::value_error(Text("a gradient of ", addend.dtype(), addend.shape(), " cannot be added to one of ",
                                   sum.dtype(), sum.shape(), ": call cleargrad after replacing a Variable's array"));
      }
      Accumulate(sum, std::move(addend));
      total = {std::move(sum), {}};
    } else {
      total = FromPython(total.AsVariable() + gradient.AsVariable());
    }
    EntryOf(node).total = std::move(total);
  }

  void Step(const py::object& function, py::handle self) {
    const Framework& f = framework();
    const bool is_builtin = f.builtin.Has(function);
    const py::object linked_inputs = InputsOf(function);
    if (linked_inputs.is_none()) return;
    const py::tuple inputs(linked_inputs), outputs(is_builtin ? f.builtin.outputs(function) : function.attr("outputs"));

    SmallVector<Gradient, 2> gys;
    bool any_gradient = function.is(forced_);
    for (py::handle reference : outputs) {
      // An output that was unchained is a leaf now, and keeps its gradient.
      const py::object output = Dereference(reference);
      auto entry = entries_.extract(f.node.Has(output) && f.node.creator(output).is(function) ? output.ptr() : nullptr);
      gys.push_back(entry ? std::move(entry.mapped().total) : Gradient());
      any_gradient |= static_cast<bool>(gys.back());
      if (entry) Finish(entry.mapped().node, gys.back(), false);
    }

    Mask needed;
    for (py::handle input : inputs) {
      needed.push_back(f.node.requires_grad(Checked(input)).ptr() == Py_True && (stores() || wanted_.contains(input)));
    }
    if (!any_gradient || !needed.contains(true)) return;

    if (direct_ && is_builtin && f.builtin.direct(function).ptr() == Py_True &&
        !HasOwnBackward(Py_TYPE(function.ptr()))) {
      Arrays arrays;
      for (Gradient& gy : gys) arrays.push_back(std::move(gy).AsArray());
      const py::object keep_alive = f.builtin.pullback(function);
      const Pullback& pullback = PullbackOf(function);
      if (pullback.is_slice() && inputs.size() == 1 && arrays.size() == 1 && arrays[0]) {
        const py::handle input = PyTuple_GET_ITEM(inputs.ptr(), 0);
        if (Array total = std::exchange(EntryOf(input).total.array, {}))
          return Add(input, {pullback.AddSlice(std::move(total), arrays[0]), {}});
      }
      Arrays gxs = pullback(arrays, needed);
      arrays.clear();
      for (int i = 0; i < gxs.size(); ++i) {
        if (gxs[i]) Add(PyTuple_GET_ITEM(inputs.ptr(), i), {std::move(gxs[i]), {}});
      }
      return;
    }
    py::list indexes, variables;
    for (int i = 0; i < needed.size(); ++i) {
      if (needed[i]) indexes.append(i);
    }
    for (const Gradient& gy : gys) variables.append(gy.AsVariable());
    function.attr("_backprop_")(py::tuple(indexes), py::tuple(variables), self);
  }

  // Delivers a complete gradient.
  void Finish(py::handle node, Gradient gradient, bool is_leaf) {
    const Framework& f = framework();
    const bool is_target = !stores() && targets_.contains(node);
    if (!gradient || !(is_target || (is_leaf ? stores() : retain_grad_))) return;
    const py::object variable = VariableOf(node);
    if (!is_target && variable.is_none()) return;
    // Optimizer hooks write to gradients, so no two may share memory.
    const py::object value =
        gradient.array ? ExportArray(Own(std::move(gradient.array))) : f.own_gradient(gradient.variable);
    if (is_target) results_[node] = value;
    // A Variable that has since become a core array keeps its gradient there.
    if (variable.is_none() || (!stores() && !(retain_grad_ && !is_leaf)) || IsArray(RawArrayOf(variable))) return;
    if (const py::object stored = f.variable.grad(variable); is_leaf && !stored.is_none() && AddStored(node)) {
      // Another thread has stored a gradient meanwhile.
      Add(node, FromPython(value));
      return Finish(node, std::exchange(EntryOf(node).total, {}), true);
    }
    f.variable.grad.Set(variable, value);
    if (is_leaf) f.variable.loss_scale.Set(variable, loss_scale_);
  }

  using Turn = std::tuple<int64_t, int64_t, py::handle>;  // Rank, then order of discovery.
  struct Earlier {
    bool operator()(const Turn& a, const Turn& b) const {
      return std::tie(std::get<0>(a), std::get<1>(a)) < std::tie(std::get<0>(b), std::get<1>(b));
    }
  };

  bool direct_, retain_grad_, stops_ = false;
  int64_t entry_count_ = 0;
  py::object wanted_, targets_, loss_scale_, forced_;
  std::unordered_map<PyObject*, Entry> entries_;
  std::unordered_map<PyObject*, py::object> queued_;
  std::unordered_map<PyObject*, int> uses_;  // Of each leaf, by the functions that have yet to run.
  std::priority_queue<Turn, std::vector<Turn>, Earlier> queue_;
  std::vector<std::pair<py::object, py::object>> taken_;  // Variables and their gradients, to put back on an error.
  py::dict results_;
};

}  // namespace

void BindVariableBackprop(py::module_& m) {
  Sealed(py::class_<VariableBackprop>(m, "VariableBackprop"))
      .def("add", &VariableBackprop::AddFromPython)
      .def("stop_at_targets", &VariableBackprop::StopAtTargets)
      .def("take", &VariableBackprop::Take)
      .def("run", [](const py::object& self) { return self.cast<VariableBackprop&>().Run(self); });
  m.def(
      "watch_leaves",
      [](const py::function& listener, const py::function& run) {
        const LeafListener hear = [&](const void* leaf) { listener(reinterpret_cast<uintptr_t>(leaf)); };
        const LeafWatch watch(&hear);
        run();
      },
      "listener"_a, "run"_a);
  m.def("variable_backprop",
        [](bool direct, bool retain_grad, py::object wanted, py::object targets, py::object scale) {
          return std::make_unique<VariableBackprop>(direct, retain_grad, wanted, targets, scale);
        });
}

}  // namespace chainerx
