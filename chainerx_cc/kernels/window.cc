#include "kernels/window.h"

#include <algorithm>

#include "base/allocator.h"
#include "base/parallel.h"
#include "kernels/copy.h"

namespace chainerx {
namespace {

// Calls visit(item, place, step, count) for each row of a plane of columns: its items lie `step` apart in the frame.
template <class Visit>
void ForEachRowOfTaps(const Window& window, const PaddedImage& frame, Visit visit) {
  const int64_t points = frame.corners.size();
  const int64_t length = window.ndim() > 0 ? window.grid.back() : 1, step = length > 1 ? window.stride.back() : 1;
  for (int64_t tap = 0; tap < frame.taps.size(); ++tap) {
    for (int64_t point = 0; point < points; point += length) {
      const int64_t item = tap * points + point, place = frame.corners[point] + frame.taps[tap];
      // A constant step lets the compiler vectorize the usual case.
      step == 1 ? visit(item, place, 1, length) : visit(item, place, step, length);
    }
  }
}

template <class T>
void Im2col(const Window& window, int64_t planes, const T* images, T padding, T* columns) {
  const PaddedImage frame(window);
  const int64_t pixels = window.pixels(), items = window.taps() * window.points();
  ParallelFor(planes, GrainFor(items), [&](int64_t begin, int64_t end) {
    const Scratch<T> box(frame.size);
    std::fill_n(box.data(), frame.size, padding);
    for (int64_t plane = begin; plane < end; ++plane) {
      for (int64_t i = 0; i < pixels; ++i) box[frame.pixels[i]] = images[plane * pixels + i];
      ForEachRowOfTaps(window, frame, [&](int64_t item, int64_t place, int64_t step, int64_t count) {
        for (int64_t i = 0; i < count; ++i) columns[plane * items + item + i] = box[place + i * step];
      });
    }
  });
}

template <class T>
void Col2im(const Window& window, int64_t planes, const T* columns, T* images) {
  const PaddedImage frame(window);
  const int64_t pixels = window.pixels(), items = window.taps() * window.points();
  ParallelFor(planes, GrainFor(items), [&](int64_t begin, int64_t end) {
    const Scratch<T> box(frame.size);
    for (int64_t plane = begin; plane < end; ++plane) {
      std::fill_n(box.data(), frame.size, T{0});
      ForEachRowOfTaps(window, frame, [&](int64_t item, int64_t place, int64_t step, int64_t count) {
        for (int64_t i = 0; i < count; ++i) box[place + i * step] += columns[plane * items + item + i];
      });
      for (int64_t i = 0; i < pixels; ++i) images[plane * pixels + i] = box[frame.pixels[i]];
    }
  });
}

void RunIm2col(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Dtype dtype = ComputeType(call.in[0].dtype());
  const Array x = Dense(call.in[0], dtype);
  const DenseOutput columns(call.out[0], dtype);
  const Window window = Window::FromAttrs(call.attrs, x, call.out[0]);
  VisitCompute(dtype, [&]<class T>(T) {
    Im2col(window, x.dim(0) * x.dim(1), x.data<T>(), call.attrs.back().as<T>(), columns.data<T>());
  });
  columns.Commit();
}

void RunCol2im(const KernelCall& call) {
  if (call.out[0].size() == 0) return;
  const Dtype dtype = ComputeType(call.in[0].dtype());
  const Array columns = Dense(call.in[0], dtype);
  const DenseOutput x(call.out[0], dtype);
  const Window window = Window::FromAttrs(call.attrs, call.out[0], columns);
  VisitCompute(dtype,
               [&]<class T>(T) { Col2im(window, columns.dim(0) * columns.dim(1), columns.data<T>(), x.data<T>()); });
  x.Commit();
}

Window AxesOf(Window window, int begin, int end) {
  for (Ints* sizes : {&window.image, &window.grid, &window.ksize, &window.stride, &window.pad, &window.dilate}) {
    *sizes = Ints(sizes->begin() + begin, sizes->begin() + end);
  }
  return window;
}

}  // namespace

const Kernel kIm2col{"im2col", RunIm2col};
const Kernel kCol2im{"col2im", RunCol2im};

bool Window::is_padded() const {
  for (int axis = 0; axis < ndim(); ++axis) {
    if (pad[axis] > 0 || reach(axis) > image[axis]) return true;
  }
  return false;
}

Scalars Window::Attrs(Scalar last) const {
  Scalars attrs;
  for (const Ints* values : {&ksize, &stride, &pad, &dilate}) attrs.append(values->begin(), values->end());
  attrs.push_back(last);
  return attrs;
}

Window Window::FromAttrs(List<Scalar> attrs, const Array& image, const Array& grid) {
  const int ndim = attrs.size() / 4;
  const auto last_axes = [&](const Array& a) { return Part(a.shape(), a.ndim() - ndim, a.ndim()); };
  const auto values = [&](int index) {
    Ints ints;
    for (int axis = 0; axis < ndim; ++axis) ints.push_back(attrs[index * ndim + axis].as_int());
    return ints;
  };
  return {last_axes(image), last_axes(grid), values(0), values(1), values(2), values(3)};
}

Window Window::Reversed() const {
  Window reversed{grid, image, ksize, Ints(ndim(), 1), pad, dilate};
  for (int axis = 0; axis < ndim(); ++axis) {
    reversed.image[axis] = (grid[axis] - 1) * stride[axis] + 1;
    reversed.pad[axis] = span(axis) - 1 - pad[axis];
  }
  return reversed;
}

Window Window::Cells() const {
  const Ints ones(ndim(), 1);
  Window cells{grid, ones, ones, ones, ones, ones};
  for (int axis = 0; axis < ndim(); ++axis) {
    cells.grid[axis] = CeilDiv(image[axis], stride[axis]);
    cells.pad[axis] = FloorDiv(span(axis) - 1 - pad[axis], stride[axis]);
    cells.ksize[axis] = cells.pad[axis] - FloorDiv(-pad[axis], stride[axis]) + 1;
  }
  return cells;
}

Window Window::Plane() const { return AxesOf(*this, ndim() - 2, ndim()); }
Window Window::Depth() const { return ndim() == 3 ? AxesOf(*this, 0, 1) : Window{{1}, {1}, {1}, {1}, {0}, {1}}; }

int64_t Window::PixelAt(int64_t point, int64_t tap) const {
  const int64_t pixel = point * stride[0] + tap * dilate[0] - pad[0];
  return pixel >= 0 && pixel < image[0] ? pixel : -1;
}

int64_t Window::PointAt(int64_t pixel, int64_t tap) const {
  const int64_t corner = pixel + pad[0] - tap * dilate[0];
  return corner >= 0 && corner % stride[0] == 0 && corner / stride[0] < grid[0] ? corner / stride[0] : -1;
}

Offsets Offsets::Then(int64_t count, int64_t step) const {
  Offsets sums;
  sums.items_.resize(size() * count);
  int64_t* sum = sums.items_.data();
  for (const int64_t item : items_) {
    for (int64_t i = 0; i < count; ++i) *sum++ = item + i * step;
  }
  return sums;
}

PaddedImage::PaddedImage(const Window& window, int64_t channels) {
  Ints margin;
  for (int axis = 0; axis < window.ndim(); ++axis) {
    margin.push_back(std::max<int64_t>(window.pad[axis], 0));
    shape.push_back(margin[axis] + std::max(window.image[axis], window.reach(axis)));
  }
  CheckShape(Join({channels}, shape), 256);  // A pixel may be as wide as a panel.
  size = Product(shape);

  const Strides steps = ContiguousStrides(shape, 1);
  int64_t first_pixel = 0, first_corner = 0;
  for (int axis = 0; axis < window.ndim(); ++axis) {
    first_pixel += margin[axis] * steps[axis];
    first_corner += (margin[axis] - window.pad[axis]) * steps[axis];
  }
  pixels = Offsets(first_pixel);
  corners = Offsets(first_corner);
  taps = Offsets().Then(channels, size);
  for (int axis = 0; axis < window.ndim(); ++axis) {
    pixels = pixels.Then(window.image[axis], steps[axis]);
    corners = corners.Then(window.grid[axis], window.grid[axis] > 1 ? window.stride[axis] * steps[axis] : 0);
    taps = taps.Then(window.ksize[axis], window.ksize[axis] > 1 ? window.dilate[axis] * steps[axis] : 0);
  }
}

}  // namespace chainerx
