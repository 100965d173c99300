#pragma once

#include "kernels/window.h"

namespace chainerx {

// x is (N, C, *image), w is (O, C / groups, *ksize) and y is (N, O, *grid). All are float32 and none is empty.
// attrs: the window's, and the number of groups.
extern const Kernel kConv;            // in: x, w, and a bias or null. out: y.
extern const Kernel kConvTranspose;   // in: y, w, and a bias or null. out: x.
extern const Kernel kConvFilterGrad;  // in: x, y. out: w.

// The same with sums in float32, where each array has any float dtype up to that. The first two also take a residual,
// or null. attrs: also whether this is under autocast, and the activation.
extern const Kernel kFusedConv, kFusedConvTranspose, kFusedConvFilterGrad;

// Whether these may use Winograd's method, which is faster but rounds more. CHAINERX_WINOGRAD=0 starts with it off.
bool WinogradEnabled();
void SetWinogradEnabled(bool enabled);

}  // namespace chainerx
