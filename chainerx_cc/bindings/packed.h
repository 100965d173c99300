#pragma once

#include "bindings/casters.h"

namespace chainerx {

void BindPacked(py::module_& m);

}  // namespace chainerx
