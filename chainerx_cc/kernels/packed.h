#pragma once

#include "kernels/launch.h"

// The kernels of compiled inference. Images are float32, (batch, height, width, channels), and a matrix is an image
// under a window of one tap. They have no gradients, and run on the host alone.
//
// A window is ten attributes: its grid, ksize, stride, pad and dilate, two of each.

namespace chainerx {

// The number of axes that packed weights have tells how they are used.
enum class Packing {
  kDepthwise = 2,  // (taps, channels): a filter for each channel.
  kDense = 4,      // (panels, words, 16, terms in a word), in the order (height, width, channels): see packed_loops.h.
  kWinograd = 5,   // (components down and across, panels, phases by channels, 16), for channels in whole panels.
};

// One layer; or a dense, a depthwise and a pointwise one, whose inner images are then never whole in memory.
//
// in: x; a residual like y, or null; and for each layer its weights and its vectors. out: y. attrs, for each layer: its
// window, its output channels, the lower and upper bounds of its results, and the row of the elementwise table to apply
// to them or -1.
//
// The vectors are joined in one array, each padded as the weights are. The first is the bias. For int8 there follow the
// scale of each column, its sum once scaled, and a factor for each term, by which x is multiplied before it is rounded.
extern const Kernel kPackedLayers;
inline constexpr int kWindowAttrs = 10, kLayerAttrs = kWindowAttrs + 4;

// in: x. out: y. attrs: the window.
extern const Kernel kPackedMaxPool;

// Packs filters (panels, phases by channels, r or 1, r, 16), where r is 2 or 3.
Array WinogradFilters(const Array& filters);

}  // namespace chainerx
