#include "ops/op.h"

#include <atomic>

namespace chainerx {
namespace {

std::atomic<uint64_t> next_label = 1;

}  // namespace

void internal::RefuseArguments(const OpDef& op) {
  throw ValueError(op.name, " was given other arguments than it takes: ", op.parameters);
}

void Relabel(const Array& array) { array.body()->label = next_label++; }

OpScope::OpScope(const OpDef& op, List<Operand> operands) : op_(op) {
  if (!IsTracing()) [[likely]]
    return;
  std::vector<Argument> arguments;
  for (const Operand& operand : operands) arguments.push_back(internal::ToArgument(operand));
  Enter(arguments);
}

void OpScope::Enter(List<Argument> arguments) {
  for (const Argument& argument : arguments) {
    if (const Array* array = std::get_if<Array>(&argument)) given_.push_back(array->body().get());
  }
  Tracer* tracer = static_cast<Tracer*>(CurrentObserver());
  tracer->OnEnter(op_, arguments);
  tracer_ = tracer;
  first_label_ = next_label;
}

// A result keeps its label if it is an argument handed back, or if a nested operation made it.
void OpScope::Exit(List<Array> results) {
  for (const Array& result : results) {
    if (result && result.body()->label < first_label_ && !given_.contains(result.body().get())) Relabel(result);
  }
  std::exchange(tracer_, nullptr)->OnExit(&results);
}

}  // namespace chainerx
